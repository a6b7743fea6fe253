package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/stack/stacktest"
)

// verdictsOf reads the results.json of shop check, and lists the runs of each strategy as "scenario:verdict".
// A failed run has its harm, such as "oversold", in place of the verdict.
func verdictsOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	var results struct {
		Runs []struct{ Strategy, Scenario, Verdict, Harm string }
	}
	stacktest.Check(t, json.Unmarshal(stacktest.Must(os.ReadFile(filepath.Join(dir, "results.json")))(t), &results))
	verdicts := map[string]string{}
	for _, r := range results.Runs {
		if r.Verdict == "violated" {
			r.Verdict = r.Harm
		}
		verdicts[r.Strategy] += fmt.Sprintf("%s:%s ", r.Scenario, r.Verdict)
	}
	return verdicts
}

func checkFindsWhatBreaksRecipes(t *testing.T) {
	t.Helper()
	want := map[string]string{
		"read-then-write":    "sale:oversold slow:oversold pause:oversold crash:unsold failover:skipped ",
		"setnx-then-expire":  "sale:held slow:oversold pause:oversold crash:stopped selling failover:oversold ",
		"token-at-write":     "sale:held slow:held pause:oversold crash:held failover:held ",
		"redsync":            "sale:held slow:oversold pause:oversold crash:held failover:oversold ",
		"etcd-mutex":         "sale:held slow:held pause:oversold crash:held failover:skipped ",
		"zookeeper-lock":     "sale:held slow:held pause:oversold crash:held failover:skipped ",
		"redsync-fenced":     "sale:held slow:held pause:held crash:held failover:held ",
		"conditional-update": "sale:held slow:held pause:held crash:held failover:skipped ",
		"for-update":         "sale:held slow:held pause:held crash:held failover:skipped ",
		"redis-stream":       "sale:held slow:held pause:held crash:held failover:oversold, orders lost ",
	}
	var names []string
	for name := range want {
		names = append(names, name)
	}
	checked := runLab(t, nil, "check", "--verbose", "--recipes", strings.Join(names, ","))
	equalMaps(t, "the verdicts", verdictsOf(t, checked.dir), want)
	contains(t, checked.printed, "7 buyers were told yes for 5 units", "A is frozen. B sells 2",
		"SELECT units FROM goods WHERE sku = $1", "SETNX lock:", "getChildren", "LeaseGrant")

	for _, link := range regexp.MustCompile(`(docs/[\w/.-]+)#([\w-]+)`).FindAllStringSubmatch(checked.printed, -1) {
		contains(t, strings.ToLower(readFile(t, link[1])), "## "+strings.ReplaceAll(link[2], "-", " "))
	}
	for _, page := range []string{"8-still-oversold.md", "9-without-a-lock.md"} {
		expectExamplesPrinted(t, learnFolder+page, checked.printed, names)
	}
}

// expectExamplesPrinted checks that the output which a page shows for these recipes was printed.
// Spacing and figures may differ.
func expectExamplesPrinted(t *testing.T, page, printed string, recipes []string) {
	t.Helper()
	plain := func(text string) string {
		return regexp.MustCompile(`\d[\d,.]*`).ReplaceAllString(strings.Join(strings.Fields(text), " "), "N")
	}
	examples := 0
	for _, recipe := range recipes {
		example := regexp.MustCompile("(?s)```text\n(" + recipe + ", .*?)```")
		for _, match := range example.FindAllStringSubmatch(readFile(t, page), -1) {
			headline, steps, _ := strings.Cut(match[1], "\n")
			contains(t, plain(printed), plain(headline), plain(steps))
			examples++
		}
	}
	equal(t, "the page has examples of these recipes", examples > 0, true)
}

// This test runs the manual's example of shop check, in which the checked service is shop itself.
// The check must report an oversell with fencing off, and pass with fencing on.
func manualsCheckFailsShopOnlyWithFencingOff(t *testing.T) {
	t.Helper()
	example := regexp.MustCompile("(?s)## A whole example.*?```sh\n(.*?)```")
	command := strings.TrimSpace(example.FindStringSubmatch(readFile(t, "docs/2-reference/check.md"))[1])
	for fencing, want := range map[string]string{"false": "exit 1 pause:oversold ", "true": "exit 0 pause:held "} {
		script := strings.Replace(command, "FENCING=false", "FENCING="+fencing, 1) + " --scenarios pause"
		shell := exec.CommandContext(t.Context(), "sh", "-c", script)
		shell.Dir = t.TempDir()
		shell.Env = shopCommand(t, nil).Env
		stacktest.Check(t, os.Mkdir(filepath.Join(shell.Dir, "bin"), 0o700))
		stacktest.Check(t, os.Symlink(stacktest.Binary(t), filepath.Join(shell.Dir, "bin/shop")))
		printed, _ := shell.CombinedOutput() // its exit status is compared below
		verdicts := verdictsOf(t, filepath.Join(shell.Dir, "results"))
		got := fmt.Sprint("exit ", shell.ProcessState.ExitCode(), " ", verdicts["yours"])
		if got != want {
			t.Errorf("with FENCING=%s: got %q, want %q:\n%s", fencing, got, want, printed)
		}
	}
}

func TestUsageErrorOfCheckNamesItsFlag(t *testing.T) {
	t.Parallel()
	service := []string{"check", "--start", "true", "--restock", "true", "--buy", "POST /orders"}
	for _, wrong := range [][]string{
		{"--start", " "},
		{"--buy", "/orders"},
		{"--buy", "POST http://shop.example/orders"},
		{"--header", "X-User 1"},
		{"--sold-if", "("},
		{"--server", "127.0.0.1:3306"},
		{"--server", "redis=127.0.0.1:6379"},
		{"--pause", "0s"},
		{"--scenarios", "freeze"},
		{"--recipes", "all"},
	} {
		printed, code := runShop(t, nil, slices.Concat(service, wrong)...)
		contains(t, fmt.Sprint("exit ", code, " ", printed), "exit 2", wrong[0])
	}
}
