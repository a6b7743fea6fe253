package stack

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// A PostgresHome is a server's folder, together with the operating system user that the server runs as.
type PostgresHome struct {
	// Bin is the folder of the server's programs.
	Bin string
	// Dir is the folder of the server's data, configuration and log.
	Dir string

	// credential identifies the user "nobody" if the calling process runs as root, because PostgreSQL refuses to run as
	// root. Otherwise credential is nil.
	credential *syscall.Credential
	// lockedDir is Dir, opened and locked with flock. The server inherits the descriptor, so the file lock is held for
	// as long as the calling process or any of the server's processes runs.
	lockedDir *os.File
}

// PostgresHome makes the folder for PostgreSQL, or for another server that refuses to run as root.
func (s *Stack) PostgresHome(name string) (*PostgresHome, error) {
	bin, err := postgresBin()
	if err != nil {
		return nil, err
	}
	dir, err := s.makeServerDir(name)
	if err != nil {
		return nil, err
	}
	lockedDir, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	// The file lock proves that no server is running here, so any postmaster.pid is stale. PostgreSQL would refuse to
	// start if another process had since been given the ID in that file.
	_ = os.Remove(filepath.Join(dir, "data", "postmaster.pid"))
	home := &PostgresHome{Bin: bin, Dir: dir, lockedDir: lockedDir}
	if os.Geteuid() != 0 {
		return home, nil
	}
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL cannot run as root: %w", err)
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	home.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return home, os.Chown(dir, uid, gid)
}

// lockFolder takes a file lock on dir. If dir is already locked, lockFolder waits up to 3 seconds, so that a server
// whose parent was killed has time to exit.
func lockFolder(dir string) (*os.File, error) {
	lockedDir, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for range 30 {
		err := syscall.Flock(int(lockedDir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return lockedDir, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	_ = lockedDir.Close()
	return nil, fmt.Errorf("%s is in use by another shop up or its PostgreSQL; "+
		"stop that process, or choose another --data-dir", filepath.Dir(dir))
}

// Path returns the path by which the server can open a file in Dir. A server that runs as "nobody" may lack permission
// to traverse Dir's parents, so for such a server the path goes through descriptor 3, which is the inherited lockedDir.
func (h *PostgresHome) Path(name string) string {
	if h.credential != nil {
		return "/proc/self/fd/3/" + name
	}
	return filepath.Join(h.Dir, name)
}

// Command returns a command that runs one of Bin's programs as the server's user.
func (h *PostgresHome) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(h.Bin, program), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C"}
	cmd.ExtraFiles = []*os.File{h.lockedDir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.credential}
	return cmd
}

// initialize creates the server's data folder if there is none, and returns the server's password.
func (h *PostgresHome) initialize(ctx context.Context) (string, error) {
	data := filepath.Join(h.Dir, "data")
	newData := filepath.Join(h.Dir, "fresh")
	passwordFile := filepath.Join(h.Dir, "password")
	if _, err := os.Stat(data); !errors.Is(err, fs.ErrNotExist) {
		password, err := os.ReadFile(passwordFile)
		return string(password), err
	}
	password := rand.Text()
	err := errors.Join(
		os.RemoveAll(newData),
		h.Write("password", password),
		h.Write("verifier", oneIterationVerifier(password)),
	)
	if err != nil {
		return "", err
	}
	initdb := h.Command(ctx, "initdb", "-D", h.Path("fresh"), "-U", "shop", "--auth=scram-sha-256",
		"--pwfile", h.Path("verifier"), "--encoding=UTF8", "--locale=C")
	superviseChild(initdb, syscall.SIGKILL)
	if out, err := initdb.CombinedOutput(); err != nil {
		return "", fmt.Errorf("initdb: %w\n%s", err, out)
	}
	// The folder is renamed last, so that the output of an interrupted initdb is never mistaken for a database.
	return password, os.Rename(newData, data)
}

// oneIterationVerifier returns the SCRAM verifier (RFC 5802) that PostgreSQL stores for a password, with an iteration
// count of 1 instead of 4,096. Iterations only protect a guessable password. This password is random, so more
// iterations would only slow down every new connection.
func oneIterationVerifier(password string) string {
	mac := func(key []byte, text string) []byte {
		h := hmac.New(sha256.New, key)
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	salt := rand.Text()
	encode := base64.StdEncoding.EncodeToString
	const firstBlockIndex = "\x00\x00\x00\x01" // PBKDF2 appends this to the salt
	saltedPassword := mac([]byte(password), salt+firstBlockIndex)
	storedKey := sha256.Sum256(mac(saltedPassword, "Client Key"))
	serverKey := mac(saltedPassword, "Server Key")
	return "SCRAM-SHA-256$1:" + encode([]byte(salt)) + "$" + encode(storedKey[:]) + ":" + encode(serverKey)
}

// Write writes text to a file in Dir that only the server's user can read.
func (h *PostgresHome) Write(name, text string) error {
	file := filepath.Join(h.Dir, name)
	err := os.WriteFile(file, []byte(text), 0o600)
	if err != nil || h.credential == nil {
		return err
	}
	return os.Chown(file, int(h.credential.Uid), int(h.credential.Gid))
}
