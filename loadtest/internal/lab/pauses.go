package lab

import "time"

// timePauses measures the longest time for which this process does not run, as under SIGSTOP or while its machine
// sleeps. No buyer is served meanwhile, and that is not the system's fault.
func timePauses() (stop func() time.Duration) {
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
