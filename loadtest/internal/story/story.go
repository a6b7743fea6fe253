// Package story turns the instances' trace into sentences that explain how units were sold twice, or what prevented
// that. The report and the dashboard both use it.
package story

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/trace"
)

// Facts are the input of Tell. Each sentence of a story is based on a trace entry, or on how the strategy works.
type Facts struct {
	Kind         cluster.Kind
	NeverBatches bool
	// Cause is the scenario's explanation of why a lease stopped excluding other instances. Frozen says that the holder
	// was frozen.
	Cause  string
	Frozen bool
	// ManyProducts says that the story must name its product.
	ManyProducts bool
	// If Explanation is set, the story is about its stale writes. Otherwise it is about Overlap, which did no harm.
	Overlap     *trace.Overlap
	Explanation *trace.Explanation
}

// A Story is a list of events, in the order in which they took effect.
type Story []Line

// A Line is one event of a story.
type Line struct {
	// Seconds is the time since the stale read. A line that is not from the trace has no time. Its field When has a
	// word to show instead, such as "later".
	Seconds           float64
	When, Actor, Text string
	// Decisive marks a stale write, or the event that prevented one. The report highlights such a line.
	Decisive bool
}

// String returns the story as a paragraph.
func (s Story) String() string {
	sentences := make([]string, len(s))
	for i, l := range s {
		sentences[i] = strings.TrimSpace(l.Actor + " " + l.Text)
	}
	return strings.Join(sentences, " ")
}

// Tell writes the story.
func Tell(f Facts) Story {
	b := builder{Facts: f}
	if f.Explanation == nil {
		b.addLeadUp(f.Overlap.StaleWrite())
		b.addHarmlessEnding(f.Overlap.End)
	} else {
		b.addLeadUp(f.Explanation.FirstWrites[0])
		b.addStaleWrites()
	}
	return b.lines
}

// A builder collects the lines of a story.
type builder struct {
	Facts
	lines Story
	// first is the first stale write. In a harmless story, its Write is the entry for what the holder did instead.
	first trace.StaleWrite
}

// actor returns the subject of the sentence about a trace entry. Under a strategy that never batches, requests overlap
// within one instance too, so the actor is then a buyer's request.
func (b *builder) actor(entry trace.Entry) string {
	if trace.ConcurrencyOf(b.NeverBatches) == trace.Sequential {
		return "Instance " + entry.Instance
	}
	if entry.Time.Equal(b.first.Read.Time) || entry.Time.Equal(b.first.Write.Time) {
		return "The first buyer's request"
	}
	return "A second buyer's request"
}

func (b *builder) addEntry(entry trace.Entry, decisive bool, text string) {
	at := max(0, entry.Time.Sub(b.first.Read.Time).Seconds())
	// An instance traces an event after the event has taken effect, sometimes long after, so the times can be out of
	// order. If this entry is for the product of the first read, any earlier line with a later time gets this entry's
	// time instead.
	if entry.SKU == b.first.Read.SKU {
		for i := range b.lines {
			b.lines[i].Seconds = min(b.lines[i].Seconds, at)
		}
	}
	b.lines = append(b.lines, Line{Seconds: at, Actor: b.actor(entry), Text: text, Decisive: decisive})
}

func (b *builder) addRead(entry trace.Entry) {
	text := "reads a stock of " + formatCount(entry.Stock)
	if b.ManyProducts {
		text += " of " + entry.SKU
	}
	if entry.Token > 0 {
		text = fmt.Sprintf("gets the lock with fencing token %d, and %s", entry.Token, text)
	}
	b.addEntry(entry, false, text+".")
}

// addLeadUp adds the events before the first stale write: the read, the reason why another instance could sell, and
// that sale.
func (b *builder) addLeadUp(first trace.StaleWrite) {
	b.first = first
	b.addRead(first.Read)
	if why := b.whyOthersGotIn(); why != "" {
		b.lines = append(b.lines, Line{When: "then", Text: why})
	}
	o := b.Overlap
	isSameOverlap := o != nil && o.End.Time.Equal(first.Write.Time)
	if isSameOverlap && !b.NeverBatches && o.OtherRead.Time.After(first.Read.Time) {
		b.addRead(o.OtherRead)
	}
	text := "sells, and writes a stock of " + formatCount(first.Overwritten.Stock)
	if first.PutBack() > 0 {
		text += ", which is " + formatCount(first.PutBack()) + " less than at the first read"
	}
	b.addEntry(first.Overwritten, false, text+".")
}

// whyOthersGotIn explains why another instance could sell between the first read and its write.
func (b *builder) whyOthersGotIn() string {
	frozen := ""
	if b.Frozen {
		frozen = "It is frozen before it can write. "
	}
	switch {
	case b.Kind == cluster.Lease:
		return b.Cause
	case b.Kind == cluster.Control && !b.NeverBatches:
		return frozen + "Each instance has its own mutex, which does not exclude the other instances."
	case b.Kind == cluster.Transaction && b.Frozen:
		return frozen + "PostgreSQL ends its idle transaction, which releases its lock."
	case b.Kind == cluster.Transaction:
		return b.Cause
	case b.Kind != cluster.Control && !b.first.Write.IsWrite():
		// After several conflicts, a strategy with no lock takes a row lock. The trace does not say whether this
		// instance held one, so the story does not claim that there was no lock.
		return strings.TrimSpace(frozen)
	}
	return frozen + "There is no lock, so other buyers are served from the same stock meanwhile."
}

func (b *builder) addHarmlessEnding(end trace.Entry) {
	triesToWrite := "tries to write " + formatCount(end.Stock) + ", from its old read. "
	switch {
	case b.Kind == cluster.Conditional && end.Event == "write":
		b.addEntry(end, true, "subtracts from the current stock, and does not use its old read. "+
			"No sale is erased.")
	case b.Kind == cluster.Conditional && end.IsWrite():
		b.addEntry(end, true, "finds that the condition of its write is no longer true, and changes nothing. "+
			"No sale is erased.")
	case b.Kind == cluster.Optimistic && end.IsWrite():
		b.addEntry(end, true, triesToWrite+"The row's version has changed, so it writes nothing. No sale is erased.")
	case end.IsWrite():
		b.addEntry(end, true, triesToWrite+"PostgreSQL refuses, because the lock has passed to another instance: "+
			"that is the fencing check. No sale is erased.")
	case b.Kind == cluster.Transaction:
		text := b.actor(b.first.Read) + " resumes, but its transaction has ended, " +
			"so it cannot write from its old read."
		b.lines = append(b.lines, Line{When: "then", Text: text, Decisive: true})
	default:
		text := b.actor(b.first.Read) + " drops its old read without writing, so no stale write is attempted."
		b.lines = append(b.lines, Line{When: "then", Text: text})
	}
}

func (b *builder) addStaleWrites() {
	shown := b.Explanation.FirstWrites
	remainingPutBack := b.Explanation.PutBack
	if trace.ConcurrencyOf(b.NeverBatches) == trace.Concurrent {
		// The story can name only two buyers, and each further write would involve two more.
		shown = shown[:1]
	}
	for i, w := range shown {
		remainingPutBack -= w.PutBack()
		from := "its old read"
		if i > 0 {
			from = "an old read of " + formatCount(w.Read.Stock)
		}
		if w.Read.SKU != b.first.Read.SKU {
			from += " of " + w.Read.SKU
		}
		effect := "That stale write erases sales: " + unitsAre(w.PutBack()) + " on sale again."
		switch {
		case w.PutBack() < 0:
			effect = "That undoes part of the harm: " + unitsAre(-w.PutBack()) + " off sale again."
		case w.PutBack() == 0:
			effect = "That puts no unit on sale again."
		}
		sold := w.Read.Stock - w.Write.Stock
		text := fmt.Sprintf("sells %s from %s, and overwrites the current stock of %s with %s. %s",
			formatCount(sold), from, formatCount(w.Overwritten.Stock), formatCount(w.Write.Stock), effect)
		b.addEntry(w.Write, w.PutBack() > 0, text)
	}
	if more := b.Explanation.WriteCount - len(shown); more > 0 {
		change := "put " + formatCount(remainingPutBack) + " more on sale"
		if remainingPutBack < 0 {
			change = "took " + formatCount(-remainingPutBack) + " off sale"
		}
		text := fmt.Sprintf("More stale writes follow, %s in all. Together they %s.", formatCount(int64(more)), change)
		b.lines = append(b.lines, Line{When: "later", Text: text})
	}
}

func formatCount(n int64) string { return humanize.Comma(n) }

// unitsAre returns "1 unit is" or "n units are".
func unitsAre(n int64) string {
	if n == 1 {
		return "1 unit is"
	}
	return formatCount(n) + " units are"
}
