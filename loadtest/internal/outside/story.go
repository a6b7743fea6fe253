package outside

import (
	"fmt"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/wire"
)

// story lists the steps that A's order took before the fault, the fault's events, and the step that was held.
// If B sold nothing during the fault, any harm came later, so the story continues to the order's last step.
func (t *trial) story() (lines []lab.StoryLine) {
	tellSteps := func(from, to int) {
		for n := from; n < min(to, len(t.steps)); n++ {
			at := indexOf(t.sentByA, t.steps[n].Step)
			if at >= 0 {
				seen := t.sentByA[at]
				line := lab.StoryLine{Step: n + 1, Instance: t.a.name, Server: seen.Step.Server, Text: textOf(n, seen)}
				lines = append(lines, line)
			}
		}
	}
	tellSteps(0, t.step)
	for _, event := range t.events {
		lines = append(lines, lab.StoryLine{Text: event})
	}
	if t.overtaken {
		tellSteps(t.step, t.step+1)
	} else {
		tellSteps(t.step, len(t.steps))
	}
	return lines
}

// textOf shows the nth step on one line, or only its number if it cannot be read.
func textOf(n int, seen wire.Observation) string {
	const longest = 84
	text := []rune(seen.Message.Text)
	switch {
	case len(text) == 0:
		return fmt.Sprint("message ", n+1)
	case len(text) > longest:
		return string(text[:longest-1]) + "…"
	}
	return string(text)
}
