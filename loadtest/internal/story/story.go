// Package story tells, from the instances' trace, how units were sold twice, or what prevented that.
// The report and the dashboard both tell their stories with it.
package story

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/trace"
)

// Facts are what a story is told from. Each sentence rests on a step of the trace, or on how the strategy works.
type Facts struct {
	Kind      cluster.Kind
	Unbatched bool
	// Cause is the scenario's reason why a lease no longer kept others out. Frozen says that the holder was frozen.
	Cause  string
	Frozen bool
	// ManyProducts says that the story must name its product.
	ManyProducts bool
	// Overlap is needed unless there is an Account.
	Overlap *trace.Overlap
	Account *trace.Account
}

// A Story is in the order in which its steps took effect.
type Story []Line

// A Line is one step.
type Line struct {
	// Seconds is the time since the stale read.
	// A line that is not a step of the trace has a word in When instead, such as "then".
	Seconds           float64
	When, Actor, Text string
	// Decisive marks a stale write, or what stopped one.
	Decisive bool
}

// String is the story as a paragraph.
func (s Story) String() string {
	sentences := make([]string, len(s))
	for i, l := range s {
		sentences[i] = strings.TrimSpace(l.Actor + " " + l.Text)
	}
	return strings.Join(sentences, " ")
}

// Tell writes the story.
func Tell(f Facts) Story {
	t := teller{Facts: f}
	if f.Account == nil {
		t.begin(f.Overlap.StaleWrite())
		t.endHarmlessly(f.Overlap.End)
	} else {
		t.begin(f.Account.First[0])
		t.endInStaleWrites()
	}
	return t.lines
}

type teller struct {
	Facts
	lines Story
	// first is the first stale write, or the step that took its place.
	first trace.StaleWrite
}

// actor names who took a step.
// An unbatched strategy's requests overlap within one instance too, so the actor is then a buyer's request.
func (t *teller) actor(step trace.Step) string {
	if trace.ConcurrencyOf(t.Unbatched) == trace.OneAtATime {
		return "Instance " + step.Instance
	}
	if step.Time.Equal(t.first.Read.Time) || step.Time.Equal(t.first.Write.Time) {
		return "The first buyer's request"
	}
	return "A second buyer's request"
}

func (t *teller) add(step trace.Step, decisive bool, text string) {
	at := max(0, step.Time.Sub(t.first.Read.Time).Seconds())
	// A step is traced after it took effect, sometimes long after.
	// So no step is shown with a later time than a following step of the same product.
	if step.SKU == t.first.Read.SKU {
		for i := range t.lines {
			t.lines[i].Seconds = min(t.lines[i].Seconds, at)
		}
	}
	t.lines = append(t.lines, Line{Seconds: at, Actor: t.actor(step), Text: text, Decisive: decisive})
}

func (t *teller) reads(step trace.Step) {
	text := "reads a stock of " + count(step.Stock)
	if t.ManyProducts {
		text += " of " + step.SKU
	}
	if step.Token > 0 {
		text = fmt.Sprintf("gets the lock with fencing token %d, and %s", step.Token, text)
	}
	t.add(step, false, text+".")
}

// begin tells all that leads up to the first stale write.
func (t *teller) begin(first trace.StaleWrite) {
	t.first = first
	t.reads(first.Read)
	if why := t.cause(); why != "" {
		t.lines = append(t.lines, Line{When: "then", Text: why})
	}
	o := t.Overlap
	if o != nil && !t.Unbatched && o.End.Time.Equal(first.Write.Time) && o.OtherRead.Time.After(first.Read.Time) {
		t.reads(o.OtherRead)
	}
	text := "sells, and writes a stock of " + count(first.Over.Stock)
	if first.PutBack() > 0 {
		text += ", which is " + count(first.PutBack()) + " less than at the first read"
	}
	t.add(first.Over, false, text+".")
}

// cause says why the first reader did not keep others out.
func (t *teller) cause() string {
	frozen := ""
	if t.Frozen {
		frozen = "It is frozen before it can write. "
	}
	switch {
	case t.Kind == cluster.Lease:
		return t.Cause
	case t.Kind == cluster.Control && !t.Unbatched:
		return frozen + "Each instance has a mutex of its own, which does not keep the others out."
	case t.Kind == cluster.Transaction && t.Frozen:
		return frozen + "PostgreSQL ends its idle transaction, and that frees its lock."
	case t.Kind == cluster.Transaction:
		return t.Cause
	case t.Kind != cluster.Control && !t.first.Write.IsWrite():
		// After several lost races the strategy takes a row lock.
		// The trace does not say whether the instance held a row lock.
		return strings.TrimSpace(frozen)
	}
	return frozen + "There is no lock, so other buyers are served from the same stock meanwhile."
}

func (t *teller) endHarmlessly(end trace.Step) {
	triesToWrite := "tries to write " + count(end.Stock) + ", from its old read. "
	switch {
	case t.Kind == cluster.Conditional && end.Event == "write":
		t.add(end, true, "subtracts from the stock as it now stands, instead of storing what it read. "+
			"No sale is erased.")
	case t.Kind == cluster.Conditional && end.IsWrite():
		t.add(end, true, "finds that the condition of its write is no longer true, and changes nothing. "+
			"No sale is erased.")
	case t.Kind == cluster.Optimistic && end.IsWrite():
		t.add(end, true, triesToWrite+"The row's version has changed, so it writes nothing. No sale is erased.")
	case end.IsWrite():
		t.add(end, true, triesToWrite+"PostgreSQL refuses, because the lock has passed to another instance: "+
			"that is the fencing check. No sale is erased.")
	case t.Kind == cluster.Transaction:
		text := t.actor(t.first.Read) + " wakes with its transaction gone, so it cannot write from its old read."
		t.lines = append(t.lines, Line{When: "then", Text: text, Decisive: true})
	default:
		text := t.actor(t.first.Read) + " drops its old read without writing, so nothing is put to the test."
		t.lines = append(t.lines, Line{When: "then", Text: text})
	}
}

func (t *teller) endInStaleWrites() {
	told, untold := t.Account.First, t.Account.PutBack
	if trace.ConcurrencyOf(t.Unbatched) == trace.SideBySide { // each further write would add two buyers
		told = told[:1]
	}
	for i, w := range told {
		untold -= w.PutBack()
		from := "its old read"
		if i > 0 {
			from = "an old read of " + count(w.Read.Stock)
		}
		if w.Read.SKU != t.first.Read.SKU {
			from += " of " + w.Read.SKU
		}
		effect := "That stale write erases sales: " + Units(w.PutBack(), "is", "are") + " on sale again."
		switch {
		case w.PutBack() < 0:
			effect = "That undoes part of the harm: " + Units(-w.PutBack(), "is", "are") + " off sale again."
		case w.PutBack() == 0:
			effect = "That puts no unit on sale again."
		}
		t.add(w.Write, w.PutBack() > 0, fmt.Sprintf("sells %s from %s, and writes %s over the %s that stood. %s",
			count(w.Read.Stock-w.Write.Stock), from, count(w.Write.Stock), count(w.Over.Stock), effect))
	}
	if more := t.Account.Writes - len(told); more > 0 {
		change := "put " + count(untold) + " more on sale"
		if untold < 0 {
			change = "took " + count(-untold) + " off sale"
		}
		text := fmt.Sprintf("More stale writes follow, %s in all, which on balance %s.", count(int64(more)), change)
		t.lines = append(t.lines, Line{When: "later", Text: text})
	}
}

func count(n int64) string { return humanize.Comma(n) }

// Units is a count of units with the verb that fits it.
func Units(n int64, singular, plural string) string {
	if n == 1 {
		return "1 unit " + singular
	}
	return count(n) + " units " + plural
}
