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

// DefaultDataDir is where `shop up` keeps its data, and where `shop loadtest` looks for a running `shop up`.
const DefaultDataDir = "shop-data"

// A Target is the instances that a load test buys from, and their credentials.
type Target struct {
	URLs       []string `json:"urls"`
	APIToken   string   `json:"api_token"`
	AdminToken string   `json:"admin_token"`
	// DatabaseURL is empty if the ledger cannot be read.
	DatabaseURL string `json:"database_url"`
}

// runningFile is the file in which `shop up` stores its Target. While `shop up` serves, it holds a file lock on the
// file. Only that lock shows that `shop up` is running: a killed process leaves the file behind, and another program
// may have taken the ports since.
const runningFile = "running.json"

// ErrNotRunning says that no `shop up` is serving from a data folder.
var ErrNotRunning = errors.New("no shop up is running")

// publishTarget lets FindRunning find the target, until unpublish is called or this process ends.
func publishTarget(dataDir string, target Target) (unpublish func(), err error) {
	path := filepath.Join(dataDir, runningFile)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	unpublish = func() {
		_ = os.Remove(path) // the file has the API and admin tokens
		_ = file.Close()
	}

	// The file lock is taken last, so that a reader who finds the file locked reads a complete file.
	err = json.NewEncoder(file).Encode(target)
	if err == nil {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		unpublish()
		return nil, fmt.Errorf("writing %s: %w", path, err)
	}
	return unpublish, nil
}

// FindRunning returns the Target of the `shop up` that serves from dataDir, or ErrNotRunning.
// It opens no connection.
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
	if err == nil { // No process holds the file lock, so the file is stale.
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
