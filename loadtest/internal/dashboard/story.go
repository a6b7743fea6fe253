package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"shop/loadtest/internal/trace"
)

// Each sentence in this file rests on a step of the instances' trace, and on how the strategy works.

func (f *freeze) opening() string {
	of := ""
	if f.products > 1 {
		of = " of " + f.read.SKU
	}
	return fmt.Sprintf("%s read a stock of %s%s, and was frozen before it could write.", f.read.Instance, count(f.read.Stock), of)
}

func (f *freeze) story() string {
	holder := f.read.Instance
	switch {
	case f.end.Event == "write" && f.end.Version < f.rival.Version:
		return fmt.Sprintf("%s was frozen just too late: its write had been sent already, so nothing was put to the test.", holder)
	case f.rival.Event == "" && f.cutShort:
		return f.opening() + " The sale ended before another instance had sold, so nothing was put to the test."
	case f.rival.Event == "":
		return fmt.Sprintf("%s It was let go after %.1f s. No other instance had sold that product meanwhile, so what %s had read was still true.",
			f.opening(), f.thawed.Sub(f.read.Time).Seconds(), holder)
	}
	steps := slices.DeleteFunc(f.fleet.trace.Steps(), func(s trace.Step) bool { return s.SKU != f.read.SKU })
	return strings.Join([]string{f.opening(), f.takeover(), f.ending(steps)}, " ")
}

// takeover says how another instance could sell while the holder was frozen.
func (f *freeze) takeover() string {
	holder, rival, after := f.read.Instance, f.rival.Instance, f.rival.Time.Sub(f.read.Time).Seconds()
	switch {
	case f.strategy.Lease:
		return fmt.Sprintf("%s's lease ran out, and after %.1f s %s had the lock and was selling.", holder, after, rival)
	case f.strategy.Control:
		return fmt.Sprintf("No lock keeps the instances apart, so %s went on selling.", rival)
	case f.strategy.Name == "atomic":
		return fmt.Sprintf("%s held no lock, so %s went on selling.", holder, rival)
	}
	return fmt.Sprintf("PostgreSQL ended %s's idle transaction, which freed its lock, and after %.1f s %s was selling.", holder, after, rival)
}

// ending says what the holder did when it woke, and why that did or did no harm.
func (f *freeze) ending(steps []trace.Step) string {
	holder, wrote, refused := f.read.Instance, f.end.Event == "write", f.end.Refused == "write"
	switch {
	case f.strategy.Name == "atomic" && wrote:
		return holder + " woke, and its write subtracted from the stock as it then stood, instead of storing what it had read. No sale was erased."
	case f.strategy.Name == "atomic" && refused:
		return holder + " woke, but its write's condition no longer held, so it changed nothing. No sale was erased."
	case refused:
		return fmt.Sprintf("%s woke and tried to write %s, from its old read. PostgreSQL refused it, because %s had taken over since: that is the fence. No sale was erased.",
			holder, count(f.end.Stock), f.rival.Instance)
	case wrote:
		return f.staleWrite(steps)
	case !f.strategy.Lease && !f.strategy.Control && f.strategy.Name != "atomic":
		return holder + " woke with its transaction gone. The lock and the write live and die together, so it could not write from its old read."
	}
	return "When it was let go, " + holder + " dropped its old read without writing, so nothing was put to the test. Freeze it again."
}

func (f *freeze) staleWrite(steps []trace.Step) string {
	holder, rival := f.read.Instance, f.rival.Instance
	story := fmt.Sprintf("%s woke and wrote %s, from its old read.", holder, count(f.end.Stock))
	account := trace.Explain(steps, f.holding())
	// The controls lose updates all the time, so a count would not be this freeze's alone.
	if f.strategy.Control || account == nil {
		return story + " That stale write erased " + rival + "'s sales from the stock, and put those units on sale again."
	}
	story += fmt.Sprintf(" With the fence off nothing refused it, and that stale write erased %s's sales from the stock: %s went on sale again.",
		rival, units(account.First[0].PutBack()))
	if account.Writes > 1 {
		story += fmt.Sprintf(" %s was in the middle of a hold, and wrote over that in turn, which erased %s's sales instead. That left %s to be sold twice.",
			account.First[1].Write.Instance, holder, units(account.PutBack))
	}
	return story
}

func units(n int64) string {
	if n == 1 {
		return "1 unit"
	}
	return count(n) + " units"
}

func count[N int | int64](n N) string { return humanize.Comma(int64(n)) }
