package story_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/story"
	"shop/loadtest/internal/trace"
)

func read(instance string, stock, version int64) trace.Entry {
	return trace.Entry{Instance: instance, Event: "read", Stock: stock, Version: version}
}

func write(instance string, stock, version int64) trace.Entry {
	return trace.Entry{Instance: instance, Event: "write", Stock: stock, Version: version}
}

func conflict(instance string, stock, version int64) trace.Entry {
	return trace.Entry{Instance: instance, Event: "conflict", Refused: "write", Stock: stock, Version: version}
}

// Instance A is frozen after its read of 90, and B sells down to 80.
func TestTheStoryOfAFreezeSaysOnlyWhatTheTraceShows(t *testing.T) {
	noLock := cluster.Strategy{Kind: cluster.Control, NeverBatches: true}
	optimistic, lease := cluster.Strategy{Kind: cluster.Optimistic}, cluster.Strategy{Kind: cluster.Lease}
	const nothingSeen = "The trace shows no stale write"
	for name, c := range map[string]struct {
		strategy          cluster.Strategy
		before            []trace.Entry
		after             []trace.Entry
		mustSay, mustOmit string
	}{
		"a write from before the freeze is traced after it": {
			strategy: noLock,
			before:   []trace.Entry{read("A", 91, 9)},
			after:    []trace.Entry{write("A", 90, 10), write("A", 89, 13)},
			mustSay:  "overwrites the current stock of 80 with 89. That stale write erases sales: 10 units are",
		},
		"only that earlier write has been traced": {
			strategy: noLock,
			before:   []trace.Entry{read("A", 91, 9)},
			after:    []trace.Entry{write("A", 90, 10)},
			mustSay:  nothingSeen,
		},
		"the write that was replaced is not in the trace": {
			strategy: noLock, after: []trace.Entry{write("A", 89, 14)}, mustSay: nothingSeen,
		},
		"the holder has no further entry": {strategy: lease, mustSay: nothingSeen},
		"an earlier freeze is not counted": {
			strategy: lease,
			before:   []trace.Entry{read("B", 91, 7), write("C", 50, 9), write("B", 90, 10)},
			after:    []trace.Entry{write("A", 89, 13)},
			mustSay:  "10 units are on sale again",
			mustOmit: "current stock of 50",
		},
		"an optimistic write loses its race": {
			strategy: optimistic,
			after:    []trace.Entry{conflict("A", 89, 10)},
			mustSay:  "The row's version has changed, so it writes nothing",
			mustOmit: "fencing",
		},
		"an optimistic writer may have turned to a row lock": {
			strategy: optimistic,
			after:    []trace.Entry{read("A", 80, 12)},
			mustSay:  "drops its old read",
			mustOmit: "no lock",
		},
	} {
		t.Run(name, func(t *testing.T) {
			frozenRead := len(c.before)
			entries := slices.Concat(c.before, []trace.Entry{
				read("A", 90, 10), read("B", 90, 10), write("B", 89, 11), read("B", 89, 11), write("B", 80, 12),
			}, c.after)
			for i := range entries {
				entries[i].SKU, entries[i].Time = "hat", time.Unix(int64(i), 0)
			}
			freeze := story.Freeze{
				Strategy:        c.strategy,
				Reads:           map[string]trace.Entry{"hat": entries[frozenRead]},
				FirstOtherWrite: entries[frozenRead+2],
			}

			text, complete := freeze.Tell(entries)

			wantComplete := c.mustSay != nothingSeen
			if !strings.Contains(text, c.mustSay) || complete != wantComplete {
				t.Errorf("complete is %t, and the story should say %q:\n%s", complete, c.mustSay, text)
			}
			if strings.Contains(text, "stock of 0") || c.mustOmit != "" && strings.Contains(text, c.mustOmit) {
				t.Errorf("the story tells what did not happen:\n%s", text)
			}
		})
	}
}
