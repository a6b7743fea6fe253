package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"shop/loadtest"
	"shop/loadtest/cluster"
	"shop/loadtest/stack/stacktest"
)

func chaosPassesThroughAnUnknownOutcome(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	printed, code := runShop(t, nil, "soak", "--seed", "1", "--for", "0", "--length", "6s", "--out", dir, "--keep-all")
	contains(t, printed, "seed 1", "Seeds: 1 in", "Passed: 1.")
	// The output begins with the run's strategies, as in "a + b + c,".
	mix := strings.Split(strings.Split(printed, ",")[0], " + ")
	equal(t, "different strategies in the run of seed 1", len(slices.Compact(slices.Sorted(slices.Values(mix)))), 3)
	equal(t, "the exit status", code, 0)

	var history struct {
		Calls []struct {
			Key    string
			Status int
		}
		Feed []struct{ Reference string }
	}
	kept := stacktest.Must(filepath.Glob(filepath.Join(dir, "chaos-1-*", "history.json")))(t)
	equal(t, "histories kept", len(kept), 1)
	stacktest.Check(t, json.Unmarshal(stacktest.Must(os.ReadFile(kept[0]))(t), &history))
	// If a request has a reference, the lab sets it to the idempotency key. The request's event shows that reference.
	tookEffect := map[string]bool{}
	for _, event := range history.Feed {
		tookEffect[event.Reference] = true
	}
	for _, call := range history.Calls {
		if call.Status == http.StatusGatewayTimeout && call.Key != "" && tookEffect[call.Key] {
			return
		}
	}
	t.Error("no request that was answered with 504 (outcome unknown) took effect")
}

// failingChaos makes one short chaos run on a broken shop. It returns what was printed, and the output folder.
func failingChaos(t *testing.T, shop string) (text, dir string) {
	t.Helper()
	var printed strings.Builder
	dir = t.TempDir()
	err := loadtest.Soak(t.Context(), loadtest.SoakOptions{
		Shop:       shop,
		Strategies: cluster.Strategies{strategies.Named("pg-row")},
		Seed:       3,
		Length:     3 * time.Second,
		Dir:        dir,
		Out:        &printed,
	})
	equal(t, "the soak failed", err != nil, true)
	return printed.String(), dir
}

func chaosDetectsFalseRefusals(t *testing.T) {
	t.Helper()
	env := fmt.Sprintf("%s='%s' TMPDIR='%s'", wrappedShopEnv, stacktest.Binary(t), t.TempDir())
	wrapper := sabotaged(t, stacktest.Must(os.Executable())(t), env)
	printed, _ := failingChaos(t, wrapper)
	contains(t, printed, "Broke “answers are true”", "Failed: 1.")
}

func chaosFailsInstancesWithoutALock(t *testing.T) {
	t.Helper()
	shop := sabotaged(t, stacktest.Binary(t), "LOCK_STRATEGY=none ALLOW_OVERSELL=true SIMULATED_WORK=100ms")
	printed, dir := failingChaos(t, shop)
	contains(t, printed, "the ledger adds up", "Failed: 1.", "Its history is kept in "+dir)
	for _, name := range []string{"history.json", "trace.json", "A.log"} {
		equal(t, name+" is kept", len(stacktest.Must(filepath.Glob(filepath.Join(dir, "chaos-3-*", name)))(t)), 1)
	}
}

func TestSoakRefusesWhatItCannotRun(t *testing.T) {
	t.Parallel()
	for flag, value := range map[string]string{"--strategies": "none,local", "--length": "1s", "--for": "-1m"} {
		printed, code := runShop(t, nil, "soak", "--out", t.TempDir(), flag+"="+value)
		contains(t, printed, flag+" must")
		equal(t, flag+"'s exit status", code, 2)
	}
}
