package stack

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestMakeAloneListsTheTargetsAndRunsNothing(t *testing.T) {
	runMake := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "make", args...)
		cmd.Dir, cmd.Env = "../..", []string{"PATH=" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
		return string(out)
	}
	if plan := runMake("--dry-run"); plan != runMake("--dry-run", "help") {
		t.Fatalf("make alone would run:\n%s", plan)
	}
	makefile, err := os.ReadFile("../../Makefile")
	if err != nil {
		t.Fatal(err)
	}
	listed := runMake()
	for _, target := range regexp.MustCompile(`(?m)^([a-z-]+):`).FindAllStringSubmatch(string(makefile), -1) {
		if !strings.Contains(listed, "make "+target[1]+" ") {
			t.Errorf("%s is not in:\n%s", target[1], listed)
		}
	}
	if plan := runMake("--dry-run", "demo"); !strings.HasPrefix(plan, "scripts/install-servers\n") {
		t.Errorf("make demo would run:\n%s", plan)
	}
}

// The stand-in for sudo only says what it was asked to do.
func TestInstallerSaysWhatItInstallsBeforeItCallsSudo(t *testing.T) {
	path := bareMachine(t)
	scripts := map[string]string{
		"id":      "echo 1000",
		"uname":   "echo Linux",
		"apt-get": "",
		"sudo":    `echo "sudo was given $*"`,
	}
	for name, script := range scripts {
		writeProgram(t, path, name, script)
	}

	// The error is ignored, because the installer fails if PostgreSQL stays missing.
	out, _ := exec.CommandContext(t.Context(), "../../scripts/install-servers").CombinedOutput()
	want := regexp.MustCompile(`(?s)Installing with sudo apt-get:[^\n]* redis-server.*sudo was given apt-get update`)
	if !want.Match(out) {
		t.Errorf("it said: %s", out)
	}
}
