//go:build !linux

package stack

import "syscall"

// dieWithParent does nothing, because only Linux has a parent-death signal.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}
