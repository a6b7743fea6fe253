package stack

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestMakeWithoutATargetListsTheTargetsAndRunsNothing(t *testing.T) {
	runMake := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "make", args...)
		cmd.Dir, cmd.Env = "../..", []string{"PATH=" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
		return string(out)
	}
	if commands := runMake("--dry-run"); commands != runMake("--dry-run", "help") {
		t.Fatalf("make without a target would run:\n%s", commands)
	}
	makefile, err := os.ReadFile("../../Makefile")
	if err != nil {
		t.Fatal(err)
	}
	help := runMake()
	for _, target := range regexp.MustCompile(`(?m)^([a-z-]+):`).FindAllStringSubmatch(string(makefile), -1) {
		if !strings.Contains(help, "make "+target[1]+" ") {
			t.Errorf("the target %s is not in the help:\n%s", target[1], help)
		}
	}
	if commands := runMake("--dry-run", "demo"); !strings.HasPrefix(commands, "scripts/install-servers\n") {
		t.Errorf("make demo would run:\n%s", commands)
	}
}

// The fake sudo only prints its arguments.
func TestInstallerSaysWhatItInstallsBeforeItCallsSudo(t *testing.T) {
	binDir := hideInstalledServers(t)
	scripts := map[string]string{
		"id":      "echo 1000",
		"uname":   "echo Linux",
		"apt-get": "",
		"sudo":    `echo "sudo was given $*"`,
	}
	for name, script := range scripts {
		writeProgram(t, binDir, name, script)
	}

	// The error is ignored, because the installer fails if PostgreSQL stays missing.
	out, _ := exec.CommandContext(t.Context(), "../../scripts/install-servers").CombinedOutput()
	want := regexp.MustCompile(`(?s)Installing with sudo apt-get:[^\n]* redis-server.*sudo was given apt-get update`)
	if !want.Match(out) {
		t.Errorf("the installer did not list the packages before it called sudo: %s", out)
	}
}
