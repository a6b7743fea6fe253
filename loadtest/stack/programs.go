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
	Server string
	// Install is the command that installs the server.
	Install string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s is not installed; run: %s", e.Server, e.Install)
}

// NewMissingError returns a MissingError with the install command for this operating system. debian and homebrew are
// the server's package names.
func NewMissingError(server, debian, homebrew string) error {
	if runtime.GOOS == "darwin" {
		return &MissingError{Server: server, Install: "brew install " + homebrew}
	}
	install := "sudo apt-get install " + debian + " (or, without root, the install-servers script)"
	return &MissingError{Server: server, Install: install}
}

// lastMatch tries the patterns in order. It stops at the first pattern that matches any file, and returns that
// pattern's last match, which is usually the newest version.
func lastMatch(patterns ...string) (string, bool) {
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return found[len(found)-1], true
		}
	}
	return "", false
}

// micromambaBin returns the folder into which scripts/install-servers installs programs with micromamba. For root the
// default is under /opt, because PostgreSQL then runs as another user, who cannot read root's home.
func micromambaBin() string {
	dataHome := os.Getenv("XDG_DATA_HOME")
	if dataHome == "" {
		dataHome = os.Getenv("HOME") + "/.local/share"
		if os.Geteuid() == 0 {
			dataHome = "/opt"
		}
	}
	return filepath.Join(dataHome, "shop", "servers", "bin")
}

// postgresBinPatterns match the folders in which Debian and Homebrew install PostgreSQL. Those folders are not on PATH.
var postgresBinPatterns = []string{
	"/usr/lib/postgresql/*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
}

// postgresBin returns the folder of PostgreSQL's programs. It requires both initdb and postgres, because client
// packages such as Homebrew's libpq have only initdb.
func postgresBin() (string, error) {
	folders := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range postgresBinPatterns {
		versions, _ := filepath.Glob(pattern)
		slices.Reverse(versions) // newest first
		folders = append(folders, versions...)
	}
	for _, folder := range append(folders, micromambaBin()) {
		initdb, err := filepath.EvalSymlinks(filepath.Join(folder, "initdb"))
		if err != nil || !filepath.IsAbs(initdb) {
			continue
		}
		bin := filepath.Dir(initdb)
		if _, err := exec.LookPath(filepath.Join(bin, "postgres")); err == nil {
			return bin, nil
		}
	}
	return "", NewMissingError("PostgreSQL", "postgresql", "postgresql@17")
}

func redisServer() (string, error) {
	for _, name := range []string{"redis-server", filepath.Join(micromambaBin(), "redis-server")} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", NewMissingError("Redis", "redis-server", "redis")
}

// zookeeperJava returns the path of the java program, and the class path with which to run ZooKeeper.
func zookeeperJava() (java, classpath string, err error) {
	java, found := lastMatch("/opt/homebrew/opt/openjdk/bin/java", "/usr/local/opt/openjdk/bin/java")
	if !found {
		java, _ = exec.LookPath("java")
	}
	if java != "" {
		if jar, ok := lastMatch("/usr/share/java/zookeeper.jar"); ok {
			// The class path in Debian's jar lacks a logger, and the part of Netty that TLS needs.
			jars := []string{jar, "/usr/share/java/slf4j-simple.jar", "/usr/share/java/netty-codec.jar"}
			return java, strings.Join(jars, ":"), nil
		}
		if dir, ok := lastMatch("/opt/homebrew/opt/zookeeper/libexec", "/usr/local/opt/zookeeper/libexec"); ok {
			return java, dir + "/*:" + dir + "/lib/*", nil
		}
	}
	return "", "", NewMissingError("ZooKeeper", "libzookeeper-java default-jre-headless", "zookeeper")
}
