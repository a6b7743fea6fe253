package outside

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/wire"
	"shop/loadtest/internal/workload"
)

type faultFunc func(*trial, context.Context) error

// Expectation returns the expected outcome of a scenario for the subject.
func (s Subject) Expectation(scenario Scenario) lab.Expectation {
	want := lab.Expectation{
		Case: lab.Case{Scenario: scenario.Name, Strategy: s.Name, Shape: workload.Hot.Name, Expected: check.Passed},

		Requirements: check.Requirements{Bounds: check.Bounds{Resume: s.Pause}},
	}
	want.Recipe = s.Expected != nil
	if harm, fails := s.Expected[scenario.Name]; fails {
		want.Expected = check.Failed
		want.ExpectedHarm = harm
	}
	return want
}

// Check runs scenarios on a prepared service. It calls found with each result as soon as the result is known.
func (s *Service) Check(ctx context.Context, scenarios []Scenario, found func(lab.Result)) {
	scenarios = inRunOrder(scenarios)
	for n, scenario := range scenarios {
		result := s.check(ctx, scenario, s.mostTrials(scenarios[n+1:]...))
		if ctx.Err() != nil {
			return
		}
		found(result)
	}
}

func (s *Service) mostTrials(scenarios ...Scenario) (trials int) {
	for _, scenario := range scenarios {
		switch {
		case s.whyNot(scenario) != nil:
		case scenario.secondFault != nil:
			trials += 2 * len(s.stepsOf(scenario))
		default:
			trials += len(s.stepsOf(scenario))
		}
	}
	return trials
}

// whyNot returns the reason why the scenario cannot be run, or nil.
func (s *Service) whyNot(scenario Scenario) error {
	needed := func(step wire.Observation) bool { return step.Protocol == scenario.needs }
	switch {
	case s.outOfReach != nil && !scenario.stepless:
		return s.outOfReach
	case scenario.skipReason != "" && !slices.ContainsFunc(s.steps, needed):
		return &lab.SkipError{Why: scenario.skipReason}
	}
	return nil
}

// check runs a scenario's trials, and returns the result of the first trial that finds something.
// If no trial does, it returns the first inconclusive result, or else a pass.
func (s *Service) check(ctx context.Context, scenario Scenario, trialsAfter int) (result lab.Result) {
	err := s.whyNot(scenario)
	if err != nil {
		return lab.Judge(lab.History{Err: err}, s.Expectation(scenario))
	}
	trialsLeft := s.mostTrials(scenario) + trialsAfter
	var firstInconclusive *lab.Result
	for _, step := range s.stepsOf(scenario) {
		overtaken := true
		for _, apply := range []faultFunc{scenario.fault, scenario.secondFault} {
			if apply == nil {
				continue
			}
			trialsLeft--
			if !overtaken { // B could not sell under the first fault, so B cannot reach A's step either
				continue
			}
			s.reportProgress(scenario, step, trialsLeft+1)
			var t *trial
			result, t = s.runUntilLanded(ctx, scenario, step, apply)
			overtaken = t.overtaken
			switch {
			case result.Verdict == check.Passed:
			case result.Verdict == check.Inconclusive && t.missedItsStep: // another step may still find something
				if firstInconclusive == nil {
					firstInconclusive = new(result)
				}
			default:
				return result
			}
		}
	}
	if firstInconclusive != nil {
		return *firstInconclusive
	}
	result.Tried = s.tried(scenario)
	if slices.Contains(result.Unchecked, check.TrueAnswers.Number()) {
		result.Tried += ". Without --count, it could not look for lost orders or unsold stock"
	}
	return result
}

// runUntilLanded runs a trial, and repeats it if the order missed its step, as when it had to open a new connection.
func (s *Service) runUntilLanded(
	ctx context.Context, scenario Scenario, step int, apply faultFunc,
) (lab.Result, *trial) {
	const mostTries = 3
	for try := 1; ; try++ {
		t := &trial{Service: s, step: step}
		result := lab.Judge(t.run(ctx, scenario, apply), s.Expectation(scenario))
		if !t.missedItsStep || try == mostTries || result.Verdict == check.Failed {
			return result, t
		}
		s.cold = true
	}
}

func (t *trial) run(ctx context.Context, scenario Scenario, apply faultFunc) lab.History {
	if t.cold {
		err := t.warmUp(ctx)
		if err != nil {
			return lab.History{Err: fmt.Errorf("after the last fault, %w", err)}
		}
	}
	stock := int64(trialStock)
	if scenario.stepless {
		stock = rushStock
	}
	sellOut := func(ctx context.Context, _ *lab.Recording) error { return t.sellOut(ctx) }
	return lab.Run(ctx, t.Service, lab.Workload{Stock: stock, Finish: sellOut}, t.inject(apply))
}

// inject turns a fault into a lab.Step, which ends when all the fault's requests have ended.
// The lab.Step leaves nothing held or frozen.
func (t *trial) inject(apply faultFunc) lab.Step {
	return func(ctx context.Context, r *lab.Recording) error {
		t.Recording = r
		t.Fault.Began = time.Now()
		err := apply(t, ctx)
		t.release(t.instances()...)
		if t.Fault.Ended.IsZero() {
			t.Fault.Ended = time.Now()
		}
		if err != nil && !errors.Is(err, fault.ErrMissed) {
			return err
		}

		t.open.Wait()
		if t.sentByA == nil {
			t.sentByA = t.a.network.Observations()
		}
		t.Fault.Story = t.story()
		if err == nil {
			return nil
		}
		t.Fault.Missed = err.Error()
		t.missedItsStep = errors.Is(err, errStepMissed)
		if errors.Is(err, t.outOfReach) { // every scenario then gives the same reason
			t.Fault.Missed = t.outOfReach.Error()
		}
		if t.missedItsStep {
			t.Fault.Missed += fmt.Sprintf(" %d, though earlier orders did", t.step+1)
		}
		return nil
	}
}

func (s *Service) reportProgress(scenario Scenario, step, trialsLeft int) {
	where := fmt.Sprintf("step %d of %d", step+1, len(s.steps))
	if scenario.stepless {
		where = "a rush"
	} else if step == len(s.steps) {
		where = "after the answer"
	}
	// A trial waits for at most the pause, unless it finds something. Its buyers and its restock take a moment more.
	left := time.Duration(trialsLeft) * (s.Pause + 2*time.Second)
	s.Progress(fmt.Sprintf("  %-9s %-17s at most about %s left", scenario.Name, where, left.Round(time.Second)))
}

// tried describes what a passed scenario has covered.
func (s *Service) tried(scenario Scenario) string {
	if scenario.stepless {
		return fmt.Sprintf("%d buyers for %d units, %d at a time", rushBuyers, rushStock, rushInFlight)
	}
	return fmt.Sprintf("%s, with a pause of up to %s", english.Plural(len(s.steps), "step", ""), s.Pause)
}

// Throughput starts the instances again with no proxy, and sells as fast as they can.
// The instances bypass their proxies from then on, so call Throughput after the scenarios.
func (s *Service) Throughput(ctx context.Context) (lab.Result, error) {
	const stock, warmUp, measured = 30_000, 250 * time.Millisecond, time.Second
	s.Stop()
	defer s.Stop()
	for _, i := range s.instances() {
		i.env = s.servers.directEnv()
	}
	err := s.startInstances(ctx)
	if err != nil {
		return lab.Result{}, err
	}
	history := lab.Run(ctx, s, lab.Workload{Stock: stock, Begin: func(ctx context.Context, r *lab.Recording) error {
		from := time.Now().Add(warmUp)
		r.Offer(ctx, traffic.Load{URLs: s.URLs, InFlight: rushInFlight, Count: stock, Duration: warmUp + measured})
		r.Measured = lab.Window{From: from, To: from.Add(min(measured, time.Since(from)))}
		return nil
	}})
	return lab.Judge(history, s.Expectation(Scenario{})), history.Err
}
