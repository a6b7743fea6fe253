package main

import (
	"runtime/debug"
	"testing"
)

func TestABuildWithoutMakeNamesItsCommit(t *testing.T) {
	revision := debug.BuildSetting{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}
	for want, build := range map[string][]debug.BuildSetting{
		"0123456":       {revision, {Key: "vcs.modified", Value: "false"}},
		"0123456-dirty": {revision, {Key: "vcs.modified", Value: "true"}},
		"dev":           {{Key: "GOOS", Value: "linux"}},
	} {
		if got := commitOf(build); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
