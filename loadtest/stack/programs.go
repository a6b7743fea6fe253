package stack

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A MissingError says that a server is not installed, and how to install it.
type MissingError struct {
	Server  string
	Install string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s is not installed; run: %s", e.Server, e.Install)
}

// Missing returns a MissingError that names the package for this system.
func Missing(server, debian, homebrew string) error {
	if runtime.GOOS == "darwin" {
		return &MissingError{server, "brew install " + homebrew}
	}
	return &MissingError{server, "sudo apt-get install " + debian + " (or, without root, the install-servers script)"}
}

// lastMatch returns the last file of the first pattern that matches any. The last file is usually the newest version.
func lastMatch(patterns ...string) (string, bool) {
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return found[len(found)-1], true
		}
	}
	return "", false
}

// ownBin is where scripts/install-servers has micromamba put programs. For root it is under /opt,
// because the user who runs root's PostgreSQL cannot read root's home.
func ownBin() string {
	data := os.Getenv("XDG_DATA_HOME")
	switch {
	case data != "":
	case os.Geteuid() == 0:
		data = "/opt"
	default:
		data = os.Getenv("HOME") + "/.local/share"
	}
	return filepath.Join(data, "shop", "servers", "bin")
}

// postgresPlaces are where Debian and Homebrew keep PostgreSQL's programs, off PATH.
var postgresPlaces = []string{
	"/usr/lib/postgresql/*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
}

// postgresBin finds the folder of PostgreSQL's programs.
// Client packages, such as Homebrew's libpq, have an initdb but no server.
func postgresBin() (string, error) {
	folders := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range postgresPlaces {
		versions, _ := filepath.Glob(pattern)
		slices.Reverse(versions) // newest first
		folders = append(folders, versions...)
	}
	for _, folder := range append(folders, ownBin()) {
		initdb, err := filepath.EvalSymlinks(filepath.Join(folder, "initdb"))
		if err != nil || !filepath.IsAbs(initdb) {
			continue
		}
		bin := filepath.Dir(initdb)
		if _, err := exec.LookPath(filepath.Join(bin, "postgres")); err == nil {
			return bin, nil
		}
	}
	return "", Missing("PostgreSQL", "postgresql", "postgresql@17")
}

func redisServer() (string, error) {
	for _, name := range []string{"redis-server", filepath.Join(ownBin(), "redis-server")} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", Missing("Redis", "redis-server", "redis")
}

func zookeeperJava() (java, classpath string, err error) {
	java, found := lastMatch("/opt/homebrew/opt/openjdk/bin/java", "/usr/local/opt/openjdk/bin/java")
	if !found {
		java, _ = exec.LookPath("java")
	}
	if java != "" {
		if jar, ok := lastMatch("/usr/share/java/zookeeper.jar"); ok {
			// Debian's jar names neither a logger nor the part of Netty that TLS needs.
			jars := []string{jar, "/usr/share/java/slf4j-simple.jar", "/usr/share/java/netty-codec.jar"}
			return java, strings.Join(jars, ":"), nil
		}
		if dir, ok := lastMatch("/opt/homebrew/opt/zookeeper/libexec", "/usr/local/opt/zookeeper/libexec"); ok {
			return java, dir + "/*:" + dir + "/lib/*", nil
		}
	}
	return "", "", Missing("ZooKeeper", "libzookeeper-java default-jre-headless", "zookeeper")
}
