package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by the Makefile. Other builds use the commit that Go recorded in the build information.
var version string

func init() {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = commitOf(build.Settings)
	}
}

// commitOf returns the build's commit in the format of `git describe --always --dirty`, or "dev" if none is recorded.
func commitOf(build []debug.BuildSetting) string {
	commit, dirty := "dev", ""
	for _, setting := range build {
		switch {
		case setting.Key == "vcs.revision":
			commit = fmt.Sprintf("%.7s", setting.Value)
		case setting.Key == "vcs.modified" && setting.Value == "true":
			dirty = "-dirty"
		}
	}
	return commit + dirty
}

type versionCmd struct{}

func (versionCmd) Run() error {
	_, err := fmt.Printf("shop %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
