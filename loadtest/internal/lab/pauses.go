package lab

import "time"

// watchForPauses measures the longest time for which this process is suspended, as by SIGSTOP. No buyer is served
// during such a time, but the system under test is not to blame. The returned function ends the measurement and returns
// its result.
func watchForPauses() (stop func() time.Duration) {
	const interval = 100 * time.Millisecond
	stopped, result := make(chan struct{}), make(chan time.Duration)
	go func() {
		var longest time.Duration
		for last, running := time.Now(), true; running; {
			select {
			case <-time.After(interval):
			case <-stopped:
				running = false
			}
			now := time.Now()
			longest = max(longest, now.Sub(last)-interval)
			last = now
		}
		result <- longest
	}()
	return func() time.Duration {
		close(stopped)
		return <-result
	}
}
