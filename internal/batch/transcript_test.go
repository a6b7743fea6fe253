package batch_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"shop/internal/batch"
	"shop/internal/stock"
)

// TestTranscripts plays the files in testdata. Each entry is an event, followed by dashes and its result.
//
//	config [batch-max=N] [queue-max=N] [concurrency=N]   start with a new batcher
//	add NAME keys=(A,B) [settlement|expiry]              a request arrives
//	high-load                                            the batcher's estimate of the queue length becomes high
//	abandon NAME                                         the request times out or is cancelled
//	locked N [missed=(A,B)]                              batch N has locked its keys, except the missed ones
//	finish N                                             batch N has served its requests
//	finish N rejected|timed-out|write-blocked            batch N has failed
//	finish N blocked=(NAME,NAME)                         batch N has failed, and these requests need a locked row
//	advance DURATION                                     the clock moves forward
//
// After a change to the batcher, `go test ./internal/batch -rewrite` updates the files. Read their diff.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Helper()
		datadriven.RunTest(t, path, new(transcript).play)
	})
}

type transcript struct {
	batcher *batch.Batcher[string]
	now     time.Time
	wakeAt  time.Time
	waiters map[string]*batch.Waiter[string]
	// batches has every batch that has started. The transcript numbers them from 1.
	batches []*batch.Batch[string]
	output  strings.Builder
}

func (tr *transcript) play(t *testing.T, event *datadriven.TestData) string {
	t.Helper()
	tr.output.Reset()
	switch event.Cmd {
	case "config":
		tr.configure(t, event)
	case "add":
		tr.add(event)
	case "abandon":
		tr.batcher.Abandon(tr.now, tr.waiters[event.CmdArgs[0].Key])
	case "high-load":
		tr.simulateHighLoad()
	case "locked":
		tr.locked(t, event)
	case "finish":
		tr.finish(t, event)
	case "advance":
		tr.advance(t, event)
	default:
		event.Fatalf(t, "unknown event")
	}
	tr.ready()
	if tr.output.Len() == 0 {
		return "nothing"
	}
	return tr.output.String()
}

func (tr *transcript) printf(format string, args ...any) {
	fmt.Fprintf(&tr.output, format+"\n", args...)
}

func (tr *transcript) configure(t *testing.T, event *datadriven.TestData) {
	t.Helper()
	config := defaultConfig
	for name, setting := range map[string]*int{
		"batch-max": &config.BatchMax, "queue-max": &config.QueueMax, "concurrency": &config.Concurrency,
	} {
		if event.HasArg(name) {
			event.ScanArgs(t, name, setting)
		}
	}
	*tr = transcript{
		batcher: batch.New[string](config),
		now:     time.Unix(0, 0),
		waiters: map[string]*batch.Waiter[string]{},
	}
}

func (tr *transcript) add(event *datadriven.TestData) {
	class := batch.Purchase
	switch {
	case event.HasArg("settlement"):
		class = batch.Settlement
	case event.HasArg("expiry"):
		class = batch.Expiry
	}
	name := event.CmdArgs[0].Key
	added, evicted := tr.batcher.Add(tr.now, name, class, keysOf(values(event, "keys")))
	tr.waiters[name] = added
	if added == nil {
		tr.printf("%s is refused: the queue is full", name)
	}
	if evicted != nil {
		tr.printf("%s is evicted", evicted.Request)
	}
}

func (tr *transcript) simulateHighLoad() {
	var waiters []*batch.Waiter[string]
	for range 100 {
		added, _ := tr.batcher.Add(tr.now, "", batch.Purchase, nil)
		waiters = append(waiters, added)
	}
	for _, w := range waiters {
		tr.batcher.Remove(w)
	}
}

func (tr *transcript) locked(t *testing.T, event *datadriven.TestData) {
	t.Helper()
	b := tr.batchOf(t, event)
	tr.batcher.KeysLocked(tr.now, b, keysOf(values(event, "missed")))
	tr.describe(b)
}

func (tr *transcript) finish(t *testing.T, event *datadriven.TestData) {
	t.Helper()
	b := tr.batchOf(t, event)
	var outcome batch.Outcome
	switch {
	case event.HasArg("rejected"):
		outcome.Failure = batch.Rejected
	case event.HasArg("timed-out"):
		outcome.Failure = batch.TimedOut
	case event.HasArg("write-blocked"):
		outcome.Failure = batch.WriteBlocked
	case event.HasArg("blocked"):
		for _, name := range values(event, "blocked") {
			tr.batcher.Block(tr.now, tr.waiters[name])
		}
	case len(b.ToLock) == 0 && len(b.Waiters) > 0:
		outcome.ReadAt = tr.now
		for _, w := range b.Waiters {
			tr.batcher.Remove(w)
		}
	}
	tr.batcher.Finish(tr.now, b, outcome)
}

// advance moves the clock forward. It calls Ready whenever the batcher has asked to be woken, as the driver does.
func (tr *transcript) advance(t *testing.T, event *datadriven.TestData) {
	t.Helper()
	length, err := time.ParseDuration(event.CmdArgs[0].Key)
	if err != nil {
		event.Fatalf(t, "%v", err)
	}
	end := tr.now.Add(length)
	for tr.wakeAt.After(tr.now) && tr.wakeAt.Before(end) {
		tr.now = tr.wakeAt
		tr.ready()
	}
	tr.now = end
}

func (tr *transcript) ready() {
	ready := tr.batcher.Ready(tr.now)
	tr.wakeAt = ready.WakeAt
	for _, b := range ready.Start {
		tr.batches = append(tr.batches, b)
		tr.describe(b)
	}
	for _, b := range ready.Cancel {
		tr.printf("batch %d is cancelled", slices.Index(tr.batches, b)+1)
	}
}

// describe says what the batch is to do next.
func (tr *transcript) describe(b *batch.Batch[string]) {
	number := slices.Index(tr.batches, b) + 1
	keys := strings.Join(stock.NamesOfKind(b.ToLock, stock.ProductKind), " ")
	var requests []string
	for _, w := range b.Waiters {
		requests = append(requests, w.Request)
	}
	switch {
	case keys != "" && b.Timeout == 0:
		tr.printf("batch %d tries %s", number, keys)
	case keys != "":
		tr.printf("batch %d waits up to %s for %s", number, b.Timeout, keys)
	case requests == nil:
		tr.printf("batch %d serves nobody", number)
	default:
		tr.printf("batch %d serves %s", number, strings.Join(requests, " "))
	}
}

func (tr *transcript) batchOf(t *testing.T, event *datadriven.TestData) *batch.Batch[string] {
	t.Helper()
	number, err := strconv.Atoi(event.CmdArgs[0].Key)
	if err != nil || number < 1 || number > len(tr.batches) {
		event.Fatalf(t, "no such batch")
	}
	return tr.batches[number-1]
}

func values(event *datadriven.TestData, name string) []string {
	for _, argument := range event.CmdArgs {
		if argument.Key == name {
			return argument.Vals
		}
	}
	return nil
}
