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

// A PostgresHome is the server's folder and the user who runs it there.
type PostgresHome struct {
	Bin, Dir string
	as       *syscall.Credential // nil unless this process is root, since PostgreSQL refuses to run as root
	handle   *os.File            // the folder, locked while this process or any of the server's processes runs
}

// PostgresHome makes the folder for PostgreSQL, or for another server that refuses to run as root.
func (s *Stack) PostgresHome(name string) (*PostgresHome, error) {
	bin, err := postgresBin()
	if err != nil {
		return nil, err
	}
	dir, err := s.folder(name)
	if err != nil {
		return nil, err
	}
	handle, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	// No server has the folder locked, so this file is stale even if its process id is in use again.
	_ = os.Remove(filepath.Join(dir, "data", "postmaster.pid"))
	home := &PostgresHome{Bin: bin, Dir: dir, handle: handle}
	if os.Geteuid() != 0 {
		return home, nil
	}
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL cannot run as root: %w", err)
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	home.as = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return home, os.Chown(dir, uid, gid)
}

// lockFolder takes a file lock on dir. It waits a few seconds, so that a server whose parent was killed can exit.
func lockFolder(dir string) (*os.File, error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for range 30 {
		err := syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return handle, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	_ = handle.Close()
	return nil, fmt.Errorf("%s is in use by another shop up or its PostgreSQL; "+
		"stop that one, or choose another --data-dir", filepath.Dir(dir))
}

// Path names a file as the server sees it. A server that runs as another user may not be allowed through
// root's folders, so its path starts at an inherited file descriptor.
func (h *PostgresHome) Path(name string) string {
	if h.as != nil {
		return "/proc/self/fd/3/" + name
	}
	return filepath.Join(h.Dir, name)
}

// Command runs a program of Bin as the server's user.
func (h *PostgresHome) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(h.Bin, program), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C"}
	cmd.ExtraFiles = []*os.File{h.handle}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.as}
	return cmd
}

// initialize returns the server's password, after creating its data folder if there is none.
func (h *PostgresHome) initialize(ctx context.Context) (string, error) {
	data := filepath.Join(h.Dir, "data")
	fresh := filepath.Join(h.Dir, "fresh")
	passwordFile := filepath.Join(h.Dir, "password")
	if _, err := os.Stat(data); !errors.Is(err, fs.ErrNotExist) {
		password, err := os.ReadFile(passwordFile)
		return string(password), err
	}
	password := rand.Text()
	err := errors.Join(os.RemoveAll(fresh), h.Write("password", password), h.Write("verifier", quickVerifier(password)))
	if err != nil {
		return "", err
	}
	initdb := h.Command(ctx, "initdb", "-D", h.Path("fresh"), "-U", "shop", "--auth=scram-sha-256",
		"--pwfile", h.Path("verifier"), "--encoding=UTF8", "--locale=C")
	superviseChild(initdb, syscall.SIGKILL)
	if out, err := initdb.CombinedOutput(); err != nil {
		return "", fmt.Errorf("initdb: %w\n%s", err, out)
	}
	// Renamed last, so that an interrupted initdb is never taken for a database.
	return password, os.Rename(fresh, data)
}

// quickVerifier is the password as PostgreSQL stores it (RFC 5802), hashed once and not 4,096 times.
// The rounds protect only a guessable password. This password is random, and the rounds would slow every connection.
func quickVerifier(password string) string {
	mac := func(key []byte, text string) []byte {
		h := hmac.New(sha256.New, key)
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	salt := rand.Text()
	encode := base64.StdEncoding.EncodeToString
	salted := mac([]byte(password), salt+"\x00\x00\x00\x01")
	stored := sha256.Sum256(mac(salted, "Client Key"))
	return "SCRAM-SHA-256$1:" + encode([]byte(salt)) + "$" + encode(stored[:]) + ":" + encode(mac(salted, "Server Key"))
}

// Write makes a file that only the server's user can read.
func (h *PostgresHome) Write(name, text string) error {
	file := filepath.Join(h.Dir, name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil || h.as == nil {
		return err
	}
	return os.Chown(file, int(h.as.Uid), int(h.as.Gid))
}
