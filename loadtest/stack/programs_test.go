package stack

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// bareMachine leaves no server to be found, and returns the only folder on PATH.
func bareMachine(t *testing.T) string {
	t.Helper()
	path, places := t.TempDir(), postgresPlaces
	t.Setenv("PATH", path)
	t.Setenv("XDG_DATA_HOME", filepath.Join(t.TempDir(), "my data"))
	postgresPlaces = nil
	t.Cleanup(func() { postgresPlaces = places })
	return path
}

func writeProgram(t *testing.T, folder, name, script string) {
	t.Helper()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestMissingPostgresNamesTheCommandThatInstallsIt(t *testing.T) {
	bareMachine(t)
	s := New(t.TempDir(), "")
	defer s.Close()
	if _, err := s.Postgres(t.Context()); err == nil || !strings.Contains(err.Error(), "install postgresql") {
		t.Fatalf("starting PostgreSQL returned %v", err)
	}
}

func TestAnInitdbWithoutAServerIsPassedOver(t *testing.T) {
	writeProgram(t, bareMachine(t), "initdb", "")
	if bin, err := postgresBin(); err == nil {
		t.Errorf("%s was taken for a server", bin)
	}
	writeProgram(t, ownBin(), "initdb", "")
	writeProgram(t, ownBin(), "postgres", "")
	if bin, err := postgresBin(); err != nil || !strings.HasSuffix(bin, "my data/shop/servers/bin") {
		t.Errorf("found %q, %v", bin, err)
	}
}

// The PATH here has PostgreSQL, but neither apt nor Redis.
func TestWithoutAptTheInstallerAdvisesOrPutsRedisWhereTheStackLooks(t *testing.T) {
	postgres, err := postgresBin()
	if err != nil {
		t.Fatal(err)
	}
	tools := map[string]string{"initdb": filepath.Join(postgres, "initdb")}
	for _, name := range []string{"id", "uname", "readlink", "mkdir", "ln", "redis-server"} {
		tools[name], err = exec.LookPath(name)
		if err != nil {
			t.Fatal(err)
		}
	}
	redis, path := tools["redis-server"], bareMachine(t)
	delete(tools, "redis-server")
	for name, target := range tools {
		if err := os.Symlink(target, filepath.Join(path, name)); err != nil {
			t.Fatal(err)
		}
	}
	install := func() string {
		out, err := exec.CommandContext(t.Context(), "../../scripts/install-servers").CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}

	advice := install()
	for _, want := range []string{"apt-get install redis-server", "put micromamba", "that need Redis"} {
		if !strings.Contains(advice, want) {
			t.Errorf("without micromamba it did not say %q: %s", want, advice)
		}
	}
	// This stand-in spares the download: it puts the machine's own Redis into the prefix that it is given.
	micromamba := `until [ "$1" = --prefix ]; do shift; done; mkdir -p "$2/bin"; ln -s '` + redis + `' "$2/bin"`
	writeProgram(t, path, "micromamba", micromamba)
	install()
	s := New(t.TempDir(), "")
	defer s.Close()
	if _, err := s.Redis(t.Context()); err != nil {
		t.Error(err)
	}
	if out := install(); strings.Contains(out, "Installing") {
		t.Errorf("a second run said: %s", out)
	}
}
