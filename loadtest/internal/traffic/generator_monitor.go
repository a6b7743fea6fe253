package traffic

import (
	"fmt"
	"runtime"
	"syscall"
	"time"
)

// A generatorMonitor looks for signs that the generator, and not the service, limits a load.
type generatorMonitor struct {
	load           Load
	began          time.Time
	cpuTimeAtStart time.Duration

	// ended counts the attempts that have ended, and unsent counts those of them that could not be sent.
	ended, unsent, peakInFlight int
	exhaustedResource           string
	lastSent                    time.Time
}

func newGeneratorMonitor(load Load) *generatorMonitor {
	return &generatorMonitor{load: load, began: time.Now(), cpuTimeAtStart: cpuTime()}
}

// observe records an attempt that has ended. begun is the number of attempts that have begun.
func (m *generatorMonitor) observe(a Attempt, begun int) {
	m.peakInFlight = max(m.peakInFlight, begun-m.ended)
	m.ended++
	if a.Outcome() == Unsent {
		m.unsent++
		m.exhaustedResource = a.ExhaustedResource
	}
	if a.Start.After(m.lastSent) {
		m.lastSent = a.Start
	}
}

// describeLimit says how the generator limited the load. It returns "" if the generator sent everything that it was
// asked to, or as much as the service could accept.
func (m *generatorMonitor) describeLimit() string {
	const prefix = "the load generator was the limit: "
	if m.unsent > 0 {
		return fmt.Sprintf(prefix+"it ran out of %s, and %d requests were never sent", m.exhaustedResource, m.unsent)
	}
	sendingTime := m.lastSent.Sub(m.began)
	if sendingTime < time.Second { // too short to have a rate
		return ""
	}
	rate := float64(m.ended) / sendingTime.Seconds()
	isBehind := rate < 0.9*float64(m.load.Rate)
	cpuUsed := cpuTime() - m.cpuTimeAtStart
	cpuShare := cpuUsed.Seconds() / time.Since(m.began).Seconds() / float64(runtime.GOMAXPROCS(0))
	inFlightLimit := min(m.load.InFlight, MaxInFlight)
	switch {
	case isBehind && m.peakInFlight >= inFlightLimit && inFlightLimit >= m.load.Rate:
		return "" // At least a second's worth of requests was in flight, so the service was the limit.
	case isBehind && m.peakInFlight >= inFlightLimit:
		return fmt.Sprintf(
			prefix+"it sent %.0f of %d requests a second, because it keeps at most %d waiting for an answer",
			rate, m.load.Rate, inFlightLimit)
	case isBehind:
		return fmt.Sprintf(prefix+"it could send only %.0f of %d requests a second", rate, m.load.Rate)
	case m.load.Rate == 0 && cpuShare > 0.85:
		return fmt.Sprintf(prefix+"it used %.0f%% of its processors", 100*cpuShare)
	}
	return ""
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
