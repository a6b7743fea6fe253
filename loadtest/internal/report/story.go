package report

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/workload"
)

// A story tells from a run's trace how units were sold twice, or how the fence prevented that.
type story struct {
	Cast  string
	Lines []line
	// Sum accounts for the run's total.
	Sum string
}

type line struct {
	// Seconds is the time of an instance's step. Other lines have a word for When.
	Seconds              float64
	When, Instance, Text string
	// Decisive marks a stale write, or the refusal of one.
	Decisive bool
}

// storyOf returns nil if the run's trace shows nothing to tell.
func storyOf(run Run) *story {
	o := run.Overlap
	switch {
	case run.Account != nil && len(run.Account.First) > 0 && run.Verdict == audit.Violated:
		return tellOversell(run)
	case o != nil && !run.Fencing && run.Verdict == audit.Violated && o.End.Event == "write":
		return tellFirstWrite(run)
	case o != nil && run.Lease && run.Verdict == audit.Held && o.End.Event == "refusal":
		t := begin(run, trace.StaleWrite{Read: o.Read, Over: o.RivalWrite, Write: o.End})
		t.add(o.End, true, "tries to write %s available, from its old read. PostgreSQL refuses, because %s has taken over since: that is the fence.",
			count(o.End.Stock), o.RivalWrite.Instance)
		return t.end(fmt.Sprintf("No sale was erased: %s sold of %s stocked.", count(run.Sold), count(run.Stocked)))
	}
	return nil
}

// A teller writes a story in the order in which its steps took effect, with its times counted from the stale read.
type teller struct {
	story
	run   Run
	start trace.Step
}

func (t *teller) add(step trace.Step, decisive bool, format string, values ...any) {
	at := max(0, step.Time.Sub(t.start.Time).Seconds())
	// A step is traced after it took effect, sometimes long after. It was done by the time of any later step of its product.
	if step.SKU == t.start.SKU {
		for i := range t.Lines {
			t.Lines[i].Seconds = min(t.Lines[i].Seconds, at)
		}
	}
	t.Lines = append(t.Lines, line{Seconds: at, Instance: step.Instance, Text: fmt.Sprintf(format, values...), Decisive: decisive})
}

func (t *teller) reads(step trace.Step) {
	if step.Token > 0 {
		t.add(step, false, "gets the lock with token %d, and reads %s available.", step.Token, count(step.Stock))
	} else {
		t.add(step, false, "reads %s available.", count(step.Stock))
	}
}

// begin tells all that leads up to the first stale write.
func begin(run Run, first trace.StaleWrite) *teller {
	t := &teller{run: run, start: first.Read}
	t.reads(first.Read)
	if why := cause(run, first.Read.Instance); why != "" {
		t.Lines = append(t.Lines, line{When: "then", Text: why})
	}
	if o := run.Overlap; o != nil && o.End.Time.Equal(first.Write.Time) && o.RivalRead.Time.After(first.Read.Time) {
		t.reads(o.RivalRead)
	}
	t.add(first.Over, false, "writes %s available. %s sold since the first read.", count(first.Over.Stock), unitsWere(first.PutBack()))
	return t
}

// end introduces the instances that the story has named, and sums it up.
func (t *teller) end(sum string) *story {
	var names []string
	for _, l := range t.Lines {
		if l.Instance != "" && !slices.Contains(names, l.Instance) {
			names = append(names, l.Instance)
		}
	}
	slices.Sort(names)
	product := "the same product"
	if t.run.Shape != "" && t.run.Shape != workload.Hot.Name {
		product = "the product " + t.start.SKU
	}
	t.Cast = fmt.Sprintf("%s are instances of shop that sell %s, from one database.", english.WordSeries(names, "and"), product)
	if len(names) == 1 {
		t.Cast = fmt.Sprintf("%s is an instance of shop, which sells %s to several buyers at once.", names[0], product)
	}
	t.Sum = sum
	return &t.story
}

// causes say, for each scenario, why a lease no longer kept others out. The holder's name fills them in.
var causes = map[string]string{
	"pause":        "%s is frozen before it can write. A frozen process renews nothing, so its lease runs out.",
	"slow":         "%s works for longer than its lease lasts. With the watchdog off nothing renews the lease, so it runs out.",
	"partition":    "%s is cut off from the lock server. It cannot renew its lease, so the lease runs out.",
	"db-partition": "%s is cut off from PostgreSQL, so its write is held up, and its lease ends.",
	"failover":     "The lock server fails over, and %s's lease does not survive that.",
	"clock":        "%s's lease runs out early on a majority of the servers, as after a jump of their clocks.",
	"wipe":         "The lock server comes back empty, and knows nothing of %s's lease.",
	"switch":       "In the middle of the switch the instances take different locks, so %s's keeps nobody out.",
}

func cause(run Run, holder string) string {
	switch format, known := causes[run.Scenario]; {
	case run.Strategy == "none":
		return "There is no lock, so other buyers are served from the same stock meanwhile."
	case run.Strategy == "local":
		return "Each instance has a mutex of its own, so " + holder + "'s does not keep the others out."
	case known:
		return fmt.Sprintf(format, holder)
	}
	return ""
}

func tellOversell(run Run) *story {
	account := run.Account
	t, untold := begin(run, account.First[0]), account.PutBack
	for i, w := range account.First {
		untold -= w.PutBack()
		from := "its old read"
		if i > 0 {
			from = "an old read of " + count(w.Read.Stock)
		}
		if w.Read.SKU != t.start.SKU {
			from += " of " + w.Read.SKU
		}
		effect := fmt.Sprintf("That erases sales: %s on sale again.", unitsAre(w.PutBack()))
		if w.PutBack() < 0 {
			effect = fmt.Sprintf("That undoes part of the harm: %s off sale again.", unitsAre(-w.PutBack()))
		}
		t.add(w.Write, w.PutBack() > 0, "sells %s from %s, and writes %s over the %s that stood. %s",
			count(w.Read.Stock-w.Write.Stock), from, count(w.Write.Stock), count(w.Over.Stock), effect)
	}
	if more := account.Writes - len(account.First); more > 0 {
		change := "put " + count(untold) + " more on sale"
		if untold < 0 {
			change = "took " + count(-untold) + " off sale"
		}
		t.Lines = append(t.Lines, line{When: "later", Text: fmt.Sprintf("%s, which on balance %s.", plural(more, "more stale write"), change)})
	}
	return t.end(sum(run))
}

// tellFirstWrite is for the results of the first release, which kept one stale write and no account.
func tellFirstWrite(run Run) *story {
	w := trace.StaleWrite{Read: run.Overlap.Read, Over: run.Overlap.RivalWrite, Write: run.Overlap.End}
	run.Account = &trace.Account{First: []trace.StaleWrite{w}, Writes: 1, PutBack: w.PutBack()}
	told := tellOversell(run)
	if w.PutBack() != run.Oversold {
		told.Sum = fmt.Sprintf("These results keep only the first stale write. With the others, %s oversold: %s sold of %s stocked.",
			unitsWere(run.Oversold), count(run.Sold), count(run.Stocked))
	}
	return told
}

// sum sets what the trace explains against what the books count.
func sum(run Run) string {
	account := run.Account
	text := fmt.Sprintf("In all, %s put on sale again after being sold", unitsWere(account.PutBack))
	if account.Unsold > 0 {
		text += fmt.Sprintf(", and %s of those found no second buyer", count(account.Unsold))
	}
	switch explained := account.PutBack - account.Unsold; {
	case explained != run.Oversold:
		return text + fmt.Sprintf(". That makes %s, but the order rows show %s oversold: the trace does not explain the difference.", count(explained), count(run.Oversold))
	case explained == 0:
		return text + ". So nothing was oversold, but the books are wrong by that much."
	}
	return text + fmt.Sprintf(". That accounts for the %s oversold: %s sold of %s stocked.", count(run.Oversold), count(run.Sold), count(run.Stocked))
}

func unitsAre(n int64) string {
	if n == 1 {
		return "1 unit is"
	}
	return count(n) + " units are"
}

func unitsWere(n int64) string {
	if n == 1 {
		return "1 unit was"
	}
	return count(n) + " units were"
}
