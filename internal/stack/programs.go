package stack

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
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

func missing(server, debian, homebrew string) error {
	if runtime.GOOS == "darwin" {
		return &MissingError{server, "brew install " + homebrew}
	}
	return &MissingError{server, "sudo apt-get install " + debian}
}

// lastMatch returns the last file, so usually the newest version, of the first pattern that matches.
func lastMatch(patterns ...string) (string, bool) {
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return found[len(found)-1], true
		}
	}
	return "", false
}

var initdbPlaces = []string{"/usr/lib/postgresql/*/bin/initdb", "/opt/homebrew/opt/postgresql*/bin/initdb", "/usr/local/opt/postgresql*/bin/initdb"}

// postgresBin finds the folder of PostgreSQL's programs, which Debian and Homebrew keep off PATH.
func postgresBin() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
		return filepath.Dir(initdb), err
	}
	if initdb, ok := lastMatch(initdbPlaces...); ok {
		return filepath.Dir(initdb), nil
	}
	return "", missing("PostgreSQL", "postgresql", "postgresql@17")
}

func redisServer() (string, error) {
	path, err := exec.LookPath("redis-server")
	if err != nil {
		return "", missing("Redis", "redis-server", "redis")
	}
	return path, nil
}

func zookeeperJava() (java, classpath string, err error) {
	java, found := lastMatch("/opt/homebrew/opt/openjdk/bin/java", "/usr/local/opt/openjdk/bin/java")
	if !found {
		java, _ = exec.LookPath("java")
	}
	if java != "" {
		if jar, ok := lastMatch("/usr/share/java/zookeeper.jar"); ok {
			return java, strings.Join([]string{jar, "/usr/share/java/slf4j-simple.jar"}, ":"), nil
		}
		if dir, ok := lastMatch("/opt/homebrew/opt/zookeeper/libexec", "/usr/local/opt/zookeeper/libexec"); ok {
			return java, dir + "/*:" + dir + "/lib/*", nil
		}
	}
	return "", "", missing("ZooKeeper", "libzookeeper-java default-jre-headless", "zookeeper")
}
