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

// settingsOf turns a group of the command's flags into the variables of the same names.
func settingsOf(call *kong.Context, group string) stack.Settings {
	settings := stack.Settings{}
	for _, flag := range call.Selected().Flags {
		value := fmt.Sprint(flag.Target)
		if flag.Group != nil && flag.Group.Key == group && value != "" {
			settings[variableOf(flag)] = value
		}
	}
	return settings
}

func variableOf(flag *kong.Flag) string {
	return strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

func output(call *kong.Context, dir string, verbose bool) loadtest.Output {
	return loadtest.Output{
		Dir: dir, Command: repeatable(call), Version: version, Progress: os.Stderr, Table: os.Stdout, Verbose: verbose,
	}
}

var secretFlags = []string{
	"database-url", "redis-url", "redlock-urls", "etcd-password", "zookeeper-digest", "api-token", "admin-token",
	// These are the user's own text, which can have a password or a login.
	"start", "setup", "restock", "count", "buy", "header", "body",
}

// repeatable rebuilds the command for a report that others will read: secrets become variables.
func repeatable(call *kong.Context) string {
	words := []string{"shop", call.Selected().Name}
	for _, step := range call.Path {
		flag := step.Flag
		if flag == nil || flag.Name == "out" || flag.Name == "verbose" || slices.Contains(words, "--"+flag.Name) {
			continue
		}
		words = append(words, "--"+flag.Name, printable(flag))
	}
	return strings.Join(words, " ")
}

// printable is a flag's value as a word of the shell.
func printable(flag *kong.Flag) string {
	if slices.Contains(secretFlags, flag.Name) {
		return `"$` + variableOf(flag) + `"`
	}
	if values, ok := reflect.TypeAssert[[]string](flag.Target); ok {
		return loadtest.ShellWord(strings.Join(values, ","))
	}
	return loadtest.ShellWord(fmt.Sprint(reflect.Indirect(flag.Target)))
}
