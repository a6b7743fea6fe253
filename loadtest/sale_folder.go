package loadtest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Without --out, each load test gets a folder of its own in salesDir. The folder's name starts with salePrefix.
const (
	salesDir   = "results"
	salePrefix = "loadtest-"
)

// prepareOutput makes the output folder early, so that a bad path fails before any product is created.
func (o SaleOptions) prepareOutput() error {
	if o.Dir == "" {
		return os.MkdirAll(salesDir, 0o755)
	}
	earlier := filepath.Join(o.Dir, "results.json")
	_, err := os.Stat(earlier)
	if err == nil {
		fmt.Fprintf(o.Progress, "This load test will replace %s. Without --out, each load test gets a new folder.\n",
			earlier)
	}
	return os.MkdirAll(o.Dir, 0o755)
}

// folderLabel returns the part of a folder's name that identifies the strategy. It accepts only a known strategy, since
// the instances may report any text.
func (o SaleOptions) folderLabel(reported []string) string {
	switch {
	case len(reported) > 1:
		return "mixed"
	case len(reported) == 1 && slices.Contains(o.Strategies.Names(), reported[0]):
		return reported[0]
	}
	return "unknown"
}

// newSaleFolder makes a new folder in parent. Load tests that began in the same second get different folders.
func newSaleFolder(parent, label string, began time.Time) (string, error) {
	first := filepath.Join(parent, salePrefix+label+began.Format("-20060102-150405"))
	dir := first
	for n := 2; ; n++ {
		err := os.Mkdir(dir, 0o755)
		if !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
		dir = fmt.Sprint(first, "-", n)
	}
}

// printCompareCommand prints the command that compares all load tests, if there are several.
func (o SaleOptions) printCompareCommand() {
	pattern := filepath.Join(salesDir, salePrefix+"*", "results.json")
	found, _ := filepath.Glob(pattern) // it fails only on a malformed pattern
	if len(found) > 1 {
		fmt.Fprintf(o.Table, "\nTo compare the %d load tests in %s/:\n  %s report %s\n",
			len(found), salesDir, ShellQuote(o.ProgramName), pattern)
	}
}
