package main

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"shop/loadtest"
	"shop/loadtest/stack"
)

// settingsOf turns a group of the command's flags into environment variables. It leaves out empty values.
func settingsOf(call *kong.Context, group string) stack.Settings {
	settings := stack.Settings{}
	for _, flag := range call.Selected().Flags {
		inGroup := flag.Group != nil && flag.Group.Key == group
		value := fmt.Sprint(flag.Target)
		if inGroup && value != "" {
			settings[variableName(flag.Name)] = value
		}
	}
	return settings
}

// variableName turns a name such as lock-ttl into LOCK_TTL.
func variableName(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// typedFlags names the flags that are on the command line.
func typedFlags(call *kong.Context) (names []string) {
	for _, step := range call.Path {
		if step.Flag != nil {
			names = append(names, step.Flag.Name)
		}
	}
	return names
}

// labOutput says where a command of the lab prints its progress and writes its results.
func labOutput(call *kong.Context, dir string, verbose bool) loadtest.Output {
	return loadtest.Output{
		Dir:      dir,
		Command:  redactedCommand(call),
		Version:  version,
		Progress: os.Stderr,
		Table:    os.Stdout,
		Verbose:  verbose,
	}
}

// secretFlags are the flags whose values a report never shows.
var secretFlags = []string{
	"database-url", "redis-url", "redlock-urls", "etcd-password", "zookeeper-digest", "api-token", "admin-token",
	// The flags below take free text, which may contain a password or a login.
	"start", "setup", "restock", "count", "buy", "header", "body",
}

// redactedCommand rebuilds the command line for a report that others will read. Secrets become shell variables.
func redactedCommand(call *kong.Context) string {
	words := []string{"shop", call.Selected().Name}
	for _, step := range call.Path {
		flag := step.Flag
		if flag == nil || flag.Name == "out" || flag.Name == "verbose" || slices.Contains(words, "--"+flag.Name) {
			continue
		}
		words = append(words, "--"+flag.Name, redactedValue(flag))
	}
	return strings.Join(words, " ")
}

// redactedValue returns a flag's value quoted for the shell, or a variable in place of a secret.
func redactedValue(flag *kong.Flag) string {
	if slices.Contains(secretFlags, flag.Name) {
		return `"$` + variableName(flag.Name) + `"`
	}
	if values, ok := reflect.TypeAssert[[]string](flag.Target); ok {
		return loadtest.ShellWord(strings.Join(values, ","))
	}
	return loadtest.ShellWord(fmt.Sprint(reflect.Indirect(flag.Target)))
}
