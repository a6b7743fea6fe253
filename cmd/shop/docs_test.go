package main_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

func readFile(t *testing.T, name string) string {
	t.Helper()
	return string(stacktest.Must(os.ReadFile("../../" + name))(t))
}

func TestTheAPIPagesSessionRunsAsShown(t *testing.T) {
	t.Parallel()
	contains(t, runSession(t, "docs/api.md"), "/confirm", "/cancel", "/restock", "/decrement", "cursor=")
}

func TestTheEventsAndImportsPagesRunAsShown(t *testing.T) {
	t.Parallel()
	contains(t, runSession(t, "docs/events.md"), "wait=")
	contains(t, runSession(t, "docs/imports.md"), "dry_run=")
}

// runSession runs a page's commands against a new shop, compares what they print with the page, and returns them.
func runSession(t *testing.T, page string) string {
	t.Helper()
	i := deploy(t, nil).serve(nil)
	var script, shown strings.Builder
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(readFile(t, page), -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script.WriteString(strings.ReplaceAll(command, "127.0.0.1:8080", i.Addr))
			} else {
				shown.WriteString(line)
			}
		}
	}
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script.String())
	shell.Dir, shell.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}
	printed, err := shell.CombinedOutput()
	equal(t, "the session", strings.ReplaceAll(string(printed), "\r", ""), shown.String())
	stacktest.Check(t, err)
	return script.String()
}

func variablesOfServe(t *testing.T) (names []string) {
	t.Helper()
	help, _ := runShop(t, nil, "serve", "--help")
	for _, match := range regexp.MustCompile(`\(\$(\w+)\)`).FindAllStringSubmatch(help, -1) {
		names = append(names, match[1])
	}
	contains(t, strings.Join(names, " "), "LOCK_STRATEGY")
	return names
}

func TestTheSettingsPageHasEveryVariable(t *testing.T) {
	t.Parallel()
	page := readFile(t, "docs/settings.md")
	for _, name := range variablesOfServe(t) {
		equal(t, name+" is on the page", strings.Contains(page, "`"+name+"`"), true)
	}
}

func TestComposeGivesShopOnlyWhatItReads(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct {
			Image       string
			Environment stack.Settings
			Ports       []string
			Healthcheck struct{ Test []string }
		}
	}
	stacktest.Check(t, yaml.Unmarshal([]byte(readFile(t, "deploy/compose.yaml")), &compose))
	known, instances := variablesOfServe(t), 0
	for name, service := range compose.Services {
		equal(t, name+" has a health check", len(service.Healthcheck.Test) > 0, true)
		for _, port := range service.Ports {
			equal(t, port+" is on loopback", strings.HasPrefix(port, "127.0.0.1:"), true)
		}
		if !strings.HasPrefix(name, "shop") {
			continue
		}
		instances++
		contains(t, service.Environment["LOCK_STRATEGY"], "${LOCK_STRATEGY")
		for variable := range service.Environment {
			equal(t, "shop serve reads "+variable, slices.Contains(known, variable), true)
		}
	}
	equal(t, "instances", instances, 2)
}
