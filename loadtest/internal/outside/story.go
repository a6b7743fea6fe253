package outside

import (
	"fmt"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/wire"
)

// story describes the trial to the user. It lists the steps that A's order took before the fault, the fault's events,
// and the step that was held. If B sold nothing during the fault, any harm came later, so the story continues to the
// order's last step.
func (t *trial) story() (lines []lab.StoryLine) {
	addSteps := func(from, to int) {
		for n := from; n < min(to, len(t.steps)); n++ {
			at := indexOfStep(t.sentByA, t.steps[n].MainStep)
			if at >= 0 {
				seen := t.sentByA[at]
				line := lab.StoryLine{
					Step:     n + 1,
					Instance: t.a.name,
					Server:   seen.MainStep.Server,
					Text:     stepText(n, seen),
				}
				lines = append(lines, line)
			}
		}
	}
	addSteps(0, t.stepIndex)
	for _, event := range t.events {
		lines = append(lines, lab.StoryLine{Text: event})
	}
	if t.bSoldDuringFault {
		addSteps(t.stepIndex, t.stepIndex+1)
	} else {
		addSteps(t.stepIndex, len(t.steps))
	}
	return lines
}

// stepText returns one line for the step with index n. If the message cannot be shown, the line has only its number.
func stepText(n int, seen wire.Observation) string {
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
