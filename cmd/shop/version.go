package main

import (
	"fmt"
	"runtime"
)

// version is set by the Makefile.
var version = "dev"

type versionCmd struct{}

func (versionCmd) Run() error {
	_, err := fmt.Printf("shop %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
