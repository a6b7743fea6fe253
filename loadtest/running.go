package loadtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// DefaultDataDir is where `shop up` keeps its data, and where `shop loadtest` looks for it.
const DefaultDataDir = "shop-data"

// A Target is the instances that a load test buys from, and what it needs to get in.
type Target struct {
	URLs       []string `json:"urls"`
	APIToken   string   `json:"api_token"`
	AdminToken string   `json:"admin_token"`
	// DatabaseURL is empty if the ledger cannot be read.
	DatabaseURL string `json:"database_url"`
}

// runningFile holds the Target of a `shop up`, which keeps it locked for as long as it serves. The lock, and not the
// file, shows that the stack runs: a killed one leaves the file behind, and another program may have its ports by then.
const runningFile = "running.json"

// ErrNotRunning says that no `shop up` is serving from a data folder.
var ErrNotRunning = errors.New("no shop up is running")

// announce lets FindRunning find the target, until withdraw is called or this process ends.
func announce(dataDir string, target Target) (withdraw func(), err error) {
	path := filepath.Join(dataDir, runningFile)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	withdraw = func() {
		_ = os.Remove(path) // it has the tokens
		_ = file.Close()
	}

	// The lock comes last, so that whoever finds it taken reads a whole file.
	err = json.NewEncoder(file).Encode(target)
	if err == nil {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		withdraw()
		return nil, fmt.Errorf("writing %s: %w", path, err)
	}
	return withdraw, nil
}

// FindRunning returns the `shop up` that serves from dataDir, or ErrNotRunning. It opens no connection.
func FindRunning(dataDir string) (target Target, err error) {
	file, err := os.Open(filepath.Join(dataDir, runningFile))
	if errors.Is(err, fs.ErrNotExist) {
		return target, ErrNotRunning
	}
	if err != nil {
		return target, err
	}
	defer file.Close()

	err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if err == nil {
		return target, ErrNotRunning
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = json.NewDecoder(file).Decode(&target)
	}
	if err != nil {
		return target, fmt.Errorf("reading %s: %w", file.Name(), err)
	}
	return target, nil
}
