package stack

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// hideInstalledServers changes the environment so that no server can be found. It returns an empty folder, which is
// now the only one on PATH.
func hideInstalledServers(t *testing.T) string {
	t.Helper()
	binDir, savedPatterns := t.TempDir(), postgresBinPatterns
	t.Setenv("PATH", binDir)
	t.Setenv("XDG_DATA_HOME", filepath.Join(t.TempDir(), "my data"))
	postgresBinPatterns = nil
	t.Cleanup(func() { postgresBinPatterns = savedPatterns })
	return binDir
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
	hideInstalledServers(t)
	s := New(t.TempDir(), "")
	defer s.Close()
	if _, err := s.Postgres(t.Context()); err == nil || !strings.Contains(err.Error(), "install postgresql") {
		t.Fatalf("starting PostgreSQL returned %v", err)
	}
}

func TestAFolderWithInitdbButNoServerIsSkipped(t *testing.T) {
	writeProgram(t, hideInstalledServers(t), "initdb", "")
	if bin, err := postgresBin(); err == nil {
		t.Errorf("%s was chosen, although it has no postgres program", bin)
	}
	writeProgram(t, micromambaBin(), "initdb", "")
	writeProgram(t, micromambaBin(), "postgres", "")
	if bin, err := postgresBin(); err != nil || !strings.HasSuffix(bin, "my data/shop/servers/bin") {
		t.Errorf("found %q, %v", bin, err)
	}
}

// The PATH here has PostgreSQL, but neither apt nor Redis. Without micromamba the installer prints advice. With
// micromamba it installs Redis in a folder that the stack searches.
func TestWithoutAptTheInstallerAdvisesOrPutsRedisWhereTheStackLooks(t *testing.T) {
	if testing.Short() {
		t.Skip("needs PostgreSQL and Redis, which -short leaves out")
	}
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
	redis, binDir := tools["redis-server"], hideInstalledServers(t)
	delete(tools, "redis-server")
	for name, target := range tools {
		if err := os.Symlink(target, filepath.Join(binDir, name)); err != nil {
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
			t.Errorf("without micromamba, the installer did not say %q: %s", want, advice)
		}
	}
	// The fake micromamba downloads nothing. It links the machine's own Redis into the folder given by --prefix.
	micromamba := `until [ "$1" = --prefix ]; do shift; done; mkdir -p "$2/bin"; ln -s '` + redis + `' "$2/bin"`
	writeProgram(t, binDir, "micromamba", micromamba)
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
