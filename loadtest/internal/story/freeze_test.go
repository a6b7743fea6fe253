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

func read(instance string, stock, version int64) trace.Step {
	return trace.Step{Instance: instance, Event: "read", Stock: stock, Version: version}
}

func write(instance string, stock, version int64) trace.Step {
	return trace.Step{Instance: instance, Event: "write", Stock: stock, Version: version}
}

func conflict(instance string, stock, version int64) trace.Step {
	return trace.Step{Instance: instance, Event: "conflict", Refused: "write", Stock: stock, Version: version}
}

// Instance A is frozen after its read of 90, and B sells down to 80.
func TestAFreezeIsToldOnlyFromStepsOfTheTrace(t *testing.T) {
	noLock := cluster.Strategy{Kind: cluster.Control, Unbatched: true}
	optimistic, lease := cluster.Strategy{Kind: cluster.Optimistic}, cluster.Strategy{Kind: cluster.Lease}
	const nothingSeen = "No write from that read was seen"
	for name, c := range map[string]struct {
		strategy   cluster.Strategy
		before     []trace.Step
		after      []trace.Step
		says, omit string
	}{
		"a write from before the freeze is traced after it": {
			strategy: noLock,
			before:   []trace.Step{read("A", 91, 9)},
			after:    []trace.Step{write("A", 90, 10), write("A", 89, 13)},
			says:     "writes 89 over the 80 that stood. That stale write erases sales: 10 units are",
		},
		"only that earlier write has been traced": {
			strategy: noLock,
			before:   []trace.Step{read("A", 91, 9)},
			after:    []trace.Step{write("A", 90, 10)},
			says:     nothingSeen,
		},
		"the write that was replaced is not in the trace": {
			strategy: noLock, after: []trace.Step{write("A", 89, 14)}, says: nothingSeen,
		},
		"the holder is not heard of again": {strategy: lease, says: nothingSeen},
		"an earlier freeze is not counted": {
			strategy: lease,
			before:   []trace.Step{read("B", 91, 7), write("C", 50, 9), write("B", 90, 10)},
			after:    []trace.Step{write("A", 89, 13)},
			says:     "10 units are on sale again",
			omit:     "over the 50",
		},
		"an optimistic write loses its race": {
			strategy: optimistic,
			after:    []trace.Step{conflict("A", 89, 10)},
			says:     "The row's version has changed, so it writes nothing",
			omit:     "fencing",
		},
		"an optimistic writer may have turned to a row lock": {
			strategy: optimistic, after: []trace.Step{read("A", 80, 12)}, says: "drops its old read", omit: "no lock",
		},
	} {
		t.Run(name, func(t *testing.T) {
			held := len(c.before)
			steps := slices.Concat(c.before, []trace.Step{
				read("A", 90, 10), read("B", 90, 10), write("B", 89, 11), read("B", 89, 11), write("B", 80, 12),
			}, c.after)
			for i := range steps {
				steps[i].SKU, steps[i].Time = "hat", time.Unix(int64(i), 0)
			}
			freeze := story.Freeze{
				Strategy: c.strategy, Reads: map[string]trace.Step{"hat": steps[held]}, Overtaking: steps[held+2],
			}

			text, complete := freeze.Tell(steps)

			if !strings.Contains(text, c.says) || complete == (c.says == nothingSeen) {
				t.Errorf("complete is %t, and the story should say %q:\n%s", complete, c.says, text)
			}
			if strings.Contains(text, "stock of 0") || c.omit != "" && strings.Contains(text, c.omit) {
				t.Errorf("the story tells what did not happen:\n%s", text)
			}
		})
	}
}
