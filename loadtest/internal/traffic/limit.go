package traffic

import (
	"fmt"
	"runtime"
	"syscall"
	"time"
)

// A generatorMonitor looks for signs that the generator, and not the service, limits a load.
type generatorMonitor struct {
	load  Load
	began time.Time
	spent time.Duration // processor time when the load began

	ended, unsent, mostOpen int
	exhausted               string
	lastSent                time.Time
}

func newGeneratorMonitor(load Load) *generatorMonitor {
	return &generatorMonitor{load: load, began: time.Now(), spent: processorTime()}
}

// note records an attempt that has ended. begun is the number of attempts that have begun.
func (w *generatorMonitor) note(a Attempt, begun int) {
	w.mostOpen = max(w.mostOpen, begun-w.ended)
	w.ended++
	if a.Outcome() == Unsent {
		w.unsent++
		w.exhausted = a.ExhaustedResource
	}
	if a.Start.After(w.lastSent) {
		w.lastSent = a.Start
	}
}

// limit is empty if the generator sent all that it was asked to, or all that the service would take.
func (w *generatorMonitor) limit() string {
	const prefix = "the load generator was the limit: "
	if w.unsent > 0 {
		return fmt.Sprintf(prefix+"it ran out of %s, and %d requests were never sent", w.exhausted, w.unsent)
	}
	sending := w.lastSent.Sub(w.began)
	if sending < time.Second { // too short to have a rate
		return ""
	}
	rate := float64(w.ended) / sending.Seconds()
	behind := rate < 0.9*float64(w.load.Rate)
	busy := (processorTime() - w.spent).Seconds() / time.Since(w.began).Seconds() / float64(runtime.GOMAXPROCS(0))
	switch inFlight := min(w.load.InFlight, MaxInFlight); {
	case behind && w.mostOpen >= inFlight && inFlight >= w.load.Rate:
		return "" // a second's worth of buyers was waiting, so it was the service that fell behind
	case behind && w.mostOpen >= inFlight:
		return fmt.Sprintf(
			prefix+"it sent %.0f of %d requests a second, because it keeps at most %d waiting for an answer",
			rate, w.load.Rate, inFlight)
	case behind:
		return fmt.Sprintf(prefix+"it could send only %.0f of %d requests a second", rate, w.load.Rate)
	case w.load.Rate == 0 && busy > 0.85:
		return fmt.Sprintf(prefix+"it used %.0f%% of its processors", 100*busy)
	}
	return ""
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
