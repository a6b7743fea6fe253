package loadtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"shop/internal/stack"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
)

// Every fault run has one shape: a steady trickle of buyers, the fault, and then
// a rush that sells out, so that any unit which was wrongly put back is sold again.
const (
	faultStock  = 600
	trickleRate = 50
	victim      = "A"
	// patience bounds each wait for something that a fault should cause.
	patience = 20 * time.Second
)

// errMissed wraps the reason why a fault did not land.
var errMissed = errors.New("the fault did not land")

func missed(why string) error { return fmt.Errorf("%w: %s", errMissed, why) }

// underLoad runs inject, which returns the evidence that its fault landed, while buyers trickle in at urls.
func (t *trial) underLoad(ctx context.Context, urls func() []string, inject func() (string, error)) error {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		t.buyers.Run(ctx, traffic.Load{
			URLs: urls, InFlight: faultStock, Rate: trickleRate, Count: faultStock - 50, Duration: time.Minute, Stop: stop,
		})
	}()
	err := stack.Await(ctx, "the first sales", func(context.Context) error {
		if _, sold := t.buyers.Progress(); sold < trickleRate/2 {
			return fmt.Errorf("only %d", sold)
		}
		return nil
	})
	if err == nil {
		t.evidence, err = inject()
	}
	if err == nil {
		_, _ = t.await(ctx, t.record.Healthy, 3*trialTTL, func(s trace.Step) bool { return s.Event == "write" })
		time.Sleep(200 * time.Millisecond) // for the chart to show the trickle again
	}
	close(stop)
	<-stopped
	if errors.Is(err, errMissed) {
		t.record.Doubt = err.Error()
	} else if err != nil {
		return err
	}

	t.buyers.Settle(ctx, urls()[0])
	t.buyers.Run(ctx, traffic.Load{URLs: urls, InFlight: 64, Count: faultStock + 100, Duration: patience})
	t.buyers.Settle(ctx, urls()[0])
	for _, url := range t.urls() {
		probe, cancel := context.WithTimeout(ctx, patience)
		if err := t.buyers.Insist(probe, url, t.buyers.NewKey(), 50); err != nil {
			t.record.Stuck = append(t.record.Stuck, err.Error())
		}
		cancel()
	}
	return nil
}

func (t *trial) await(ctx context.Context, since time.Time, limit time.Duration, match func(trace.Step) bool) (trace.Step, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return t.trace.Await(ctx, since, match)
}

// A strike is a fault aimed at one hold. The victim gets one buyer, and its
// simulated work keeps the hold open; the trickle goes to the other instances.
type strike struct {
	work time.Duration
	// settings, if set, gives more of the victim's.
	settings func() stack.Settings
	// before, if set, runs just before the victim's buyer comes.
	before func() error
	// hit runs once the victim has read. It calls t.heal when the fault is over, and returns its evidence.
	hit func(h *hold) (string, error)
}

// A hold is the victim's, between its read and its write.
type hold struct {
	*trial
	read   trace.Step
	key    string
	answer func() traffic.Attempt // waits for it
}

func (t *trial) strike(ctx context.Context, s strike) error {
	err := t.open(ctx, max(2, t.options.Instances), faultStock, func() stack.Settings {
		// After long work there is no time for a second hold, which would block the others anew.
		settings := stack.Settings{"SIMULATED_WORK": s.work.String()}
		if s.work > trialTTL {
			settings["LOCK_WAIT"] = (s.work + trialTTL).String()
		}
		if s.settings != nil {
			maps.Copy(settings, s.settings())
		}
		return settings
	})
	if err != nil {
		return err
	}
	url := t.instances[victim].URL()
	return t.underLoad(ctx, traffic.At(t.urlsBut(victim)...), func() (evidence string, err error) {
		if s.before != nil {
			if err := s.before(); err != nil {
				return "", err
			}
		}
		h, since, answered := &hold{trial: t, key: t.buyers.NewKey()}, time.Now(), make(chan traffic.Attempt, 1)
		go func() { answered <- t.buyers.Buy(ctx, url, h.key) }()
		h.answer = sync.OnceValue(func() traffic.Attempt { return <-answered })
		defer h.answer()
		h.read, err = t.await(ctx, since, patience, func(s trace.Step) bool { return s.Instance == victim && s.Event == "read" })
		if err != nil {
			return "", missed("the victim never got the lock")
		}
		t.record.Hit = time.Now()
		return s.hit(h)
	})
}

// heal marks the moment from which sales must resume.
func (t *trial) heal() { t.record.Healthy = time.Now() }

// stillOpen fails if the victim has written since its read.
func (h *hold) stillOpen(ctx context.Context) error {
	if _, err := h.await(ctx, h.read.Time, 0, func(s trace.Step) bool { return s.Instance == victim && s.EndsHold() }); err == nil {
		return missed("the victim wrote before the fault was complete")
	}
	return nil
}

// rivalSells waits for another instance to read and write within the victim's hold.
func (h *hold) rivalSells(ctx context.Context) (trace.Step, error) {
	step, err := h.await(ctx, h.record.Hit, patience, func(s trace.Step) bool { return s.Instance != victim && s.Event == "read" })
	if err == nil {
		step, err = h.await(ctx, step.Time, patience, func(s trace.Step) bool { return s.Instance == step.Instance && s.Event == "write" })
	}
	if err != nil {
		return step, missed("no other instance sold")
	}
	return step, h.stillOpen(ctx)
}

// overtaken is the evidence that step fell within the victim's hold.
func (h *hold) overtaken(step trace.Step) string {
	return fmt.Sprintf("%s sold %.1f s into %s's hold.", step.Instance, step.Time.Sub(h.read.Time).Seconds(), victim)
}
