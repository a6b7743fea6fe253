package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// save writes the history, the trace and the instances' logs of a run that did not pass, or of any run with KeepAll. It
// creates a new folder, so that repeating a seed overwrites nothing.
func (s *chaosRun) save(result lab.Result) (dir string, err error) {
	if result.Verdict == check.Passed && !s.runner.KeepAll {
		return "", nil
	}
	dir, err = os.MkdirTemp(s.runner.Dir, fmt.Sprintf("chaos-%d-", s.plan.Seed))
	if err != nil {
		return "", err
	}
	if s.workload != nil { // Inspect also does this, but is not called for a run that ended in an error.
		s.history.Calls, s.history.Feed = s.workload.Recorded()
	}
	history, historyErr := json.Marshal(s.history)
	entries, entriesErr := json.Marshal(s.fleet.Trace.Entries())
	files := map[string][]byte{"history.json": history, "trace.json": entries}
	for _, instance := range s.plan.Instances {
		files[instance.Name+".log"] = []byte(s.fleet.Log(instance.Name))
	}
	err = errors.Join(historyErr, entriesErr)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
	return dir, err
}
