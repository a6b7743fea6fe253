package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// parentsOfLiveProcesses maps the id of each process, except zombies, to the id of its parent.
func parentsOfLiveProcesses() map[string]string {
	parents := map[string]string{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file) // the process may have ended
		// The state and the parent follow the command's name, which is in parentheses and may contain spaces.
		afterName := stat[strings.LastIndexByte(string(stat), ')')+1:]
		fields := strings.Fields(string(afterName))
		if len(fields) > 1 && fields[0] != "Z" {
			parents[filepath.Base(filepath.Dir(file))] = fields[1]
		}
	}
	return parents
}

func descendants(pid int) []string {
	family := []string{fmt.Sprint(pid)}
	parents := parentsOfLiveProcesses()
	for i := 0; i < len(family); i++ {
		for child, parent := range parents {
			if parent == family[i] {
				family = append(family, child)
			}
		}
	}
	return family[1:]
}

func TestNoChildOutlivesTheDemo(t *testing.T) {
	noChildOutlives(t, "demo", "--scenarios", "pause", "--strategies", "redis,etcd,zookeeper", "--repeat", "9")
}

// The service runs under a wrapper, as under npm or mvn, so the check's own child is not the process that listens.
func TestNoChildOutlivesTheCheck(t *testing.T) {
	noChildOutlives(t, "check", "--scenarios", "pause", "--pause", "2m",
		"--start", "'"+stacktest.Binary(t)+"' recipe for-update & wait",
		"--restock", "curl -fsS -X PUT 127.0.0.1:$PORT/goods/$SKU/units/$STOCK",
		"--buy", "POST /goods/{sku}/buyers/{buyer}")
}

// noChildOutlives signals a command that has frozen an instance, and checks that all its descendants end.
func noChildOutlives(t *testing.T, args ...string) {
	t.Helper()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			var printed output
			scratch := t.TempDir()
			command := shopCommand(t, stack.Settings{"TMPDIR": scratch}, args...)
			command.Stderr = &printed
			stacktest.Check(t, command.Start())
			var children []string
			stacktest.Eventually(t, "an instance is frozen", func() bool {
				children = descendants(command.Process.Pid)
				return slices.ContainsFunc(children, func(pid string) bool {
					status, _ := os.ReadFile("/proc/" + pid + "/status")
					return strings.Contains(string(status), "State:\tT")
				})
			})
			stacktest.Check(t, command.Process.Signal(signal))
			equal(t, "it failed", command.Wait() != nil, true)
			stacktest.Eventually(t, "every child has ended", func() bool {
				alive := parentsOfLiveProcesses()
				return !slices.ContainsFunc(children, func(pid string) bool { return alive[pid] != "" })
			})
			if signal == syscall.SIGINT {
				contains(t, printed.String(), "interrupted")
				equal(t, "folders left", len(stacktest.Must(os.ReadDir(scratch))(t)), 0)
			}
		})
	}
}
