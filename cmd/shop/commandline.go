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

// flagsAsEnvironment returns the flags of one help group as environment variables for `shop serve`. It leaves out empty
// values.
func flagsAsEnvironment(commandLine *kong.Context, group string) stack.Settings {
	settings := stack.Settings{}
	for _, flag := range commandLine.Selected().Flags {
		inGroup := flag.Group != nil && flag.Group.Key == group
		value := fmt.Sprint(flag.Target)
		if inGroup && value != "" {
			settings[envVarName(flag.Name)] = value
		}
	}
	return settings
}

// envVarName turns a name such as lock-ttl into LOCK_TTL.
func envVarName(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// explicitFlags returns the names of the flags that appear on the command line, as opposed to those that have their
// default or come from the environment.
func explicitFlags(commandLine *kong.Context) (names []string) {
	for _, element := range commandLine.Path {
		if element.Flag != nil {
			names = append(names, element.Flag.Name)
		}
	}
	return names
}

// labOutput returns the options that say where a command of the lab prints its progress and writes its results.
func labOutput(commandLine *kong.Context, dir string, verbose bool) loadtest.Output {
	return loadtest.Output{
		Dir:      dir,
		Command:  redactedCommand(commandLine),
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
func redactedCommand(commandLine *kong.Context) string {
	args := []string{"shop", commandLine.Selected().Name}
	for _, element := range commandLine.Path {
		flag := element.Flag
		if flag == nil {
			continue
		}
		affectsOnlyOutput := flag.Name == "out" || flag.Name == "verbose"
		isRepeated := slices.Contains(args, "--"+flag.Name) // The first occurrence printed all the values.
		if affectsOnlyOutput || isRepeated {
			continue
		}
		args = append(args, "--"+flag.Name, redactedValue(flag))
	}
	return strings.Join(args, " ")
}

// redactedValue returns a flag's value quoted for the shell, or a variable in place of a secret.
func redactedValue(flag *kong.Flag) string {
	if slices.Contains(secretFlags, flag.Name) {
		return `"$` + envVarName(flag.Name) + `"`
	}
	if values, ok := reflect.TypeAssert[[]string](flag.Target); ok {
		return loadtest.ShellQuote(strings.Join(values, ","))
	}
	return loadtest.ShellQuote(fmt.Sprint(reflect.Indirect(flag.Target)))
}
