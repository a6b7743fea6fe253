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

// A faultFunc injects one fault at the trial's step, and blocks until the fault should end. faultStage then releases
// any blocked message and resumes any frozen instance.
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

// Check runs scenarios on a prepared service. It calls report with each result as soon as the result is known.
func (s *Service) Check(ctx context.Context, scenarios []Scenario, report func(lab.Result)) {
	scenarios = inRunOrder(scenarios)
	for n, scenario := range scenarios {
		result := s.runScenario(ctx, scenario, s.maxTrials(scenarios[n+1:]...))
		if ctx.Err() != nil {
			return
		}
		report(result)
	}
}

// maxTrials returns an upper bound on the number of trials that the scenarios need, not counting retries.
func (s *Service) maxTrials(scenarios ...Scenario) (trials int) {
	for _, scenario := range scenarios {
		switch {
		case s.whyCannotRun(scenario) != nil:
		case scenario.secondFault != nil:
			trials += 2 * len(s.stepsToTry(scenario))
		default:
			trials += len(s.stepsToTry(scenario))
		}
	}
	return trials
}

// whyCannotRun returns the reason why the scenario cannot be run, or nil.
func (s *Service) whyCannotRun(scenario Scenario) error {
	usesProtocol := func(step wire.Observation) bool { return step.Protocol == scenario.requiredProtocol }
	switch {
	case s.errStockStepsUnseen != nil && !scenario.isRush:
		return s.errStockStepsUnseen
	case scenario.skipReason != "" && !slices.ContainsFunc(s.steps, usesProtocol):
		return &lab.SkipError{Why: scenario.skipReason}
	}
	return nil
}

// runScenario runs a scenario's trials, and returns the first result that is not a pass. The exception is a trial whose
// order missed its step: its inconclusive result is returned only if all other trials pass or miss too. trialsAfter is
// the number of trials in later scenarios, for the estimate of the time left.
func (s *Service) runScenario(ctx context.Context, scenario Scenario, trialsAfter int) (result lab.Result) {
	err := s.whyCannotRun(scenario)
	if err != nil {
		return lab.Judge(lab.History{Err: err}, s.Expectation(scenario))
	}
	trialsLeft := s.maxTrials(scenario) + trialsAfter
	var firstInconclusive *lab.Result
	for _, step := range s.stepsToTry(scenario) {
		bWasBlocked := false
		for _, apply := range []faultFunc{scenario.fault, scenario.secondFault} {
			if apply == nil {
				continue
			}
			trialsLeft--
			if bWasBlocked { // B could not sell under the first fault, so it cannot reach A's step under the second.
				continue
			}
			s.reportProgress(scenario, step, trialsLeft+1)
			var t *trial
			result, t = s.runTrial(ctx, scenario, step, apply)
			bWasBlocked = !t.bSoldDuringFault
			switch {
			case result.Verdict == check.Passed:
			case result.Verdict == check.Inconclusive && t.missedItsStep: // Another step may still fail.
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
	result.Coverage = s.describeCoverage(scenario)
	if slices.Contains(result.UncheckedInvariants, check.TrueAnswers.Number()) {
		result.Coverage += ". Without --count, it could not look for lost orders or unsold stock"
	}
	return result
}

// runTrial runs a trial, and retries it if the order missed its step, for example because it had to reconnect.
func (s *Service) runTrial(
	ctx context.Context, scenario Scenario, step int, apply faultFunc,
) (lab.Result, *trial) {
	const maxTries = 3
	for try := 1; ; try++ {
		t := &trial{Service: s, stepIndex: step}
		result := lab.Judge(t.run(ctx, scenario, apply), s.Expectation(scenario))
		if !t.missedItsStep || try == maxTries || result.Verdict == check.Failed {
			return result, t
		}
		s.needsWarmUp = true
	}
}

func (t *trial) run(ctx context.Context, scenario Scenario, apply faultFunc) lab.History {
	if t.needsWarmUp {
		err := t.warmUp(ctx)
		if err != nil {
			return lab.History{Err: fmt.Errorf("after the last fault, %w", err)}
		}
	}
	stock := int64(trialStock)
	if scenario.isRush {
		stock = rushStock
	}
	sellOut := func(ctx context.Context, _ *lab.Recording) error { return t.sellOut(ctx) }
	return lab.Run(ctx, t.Service, lab.Workload{Stock: stock, Finish: sellOut}, t.faultStage(apply))
}

// faultStage wraps a fault for lab.Run. The returned function waits for all the requests that the fault has sent, and
// leaves no message blocked and no instance frozen.
func (t *trial) faultStage(apply faultFunc) lab.Action {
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

		t.inFlight.Wait()
		if t.sentByA == nil {
			t.sentByA = t.a.network.Observations()
		}
		t.Fault.Story = t.story()
		if err == nil {
			return nil
		}
		t.Fault.WhyMissed = err.Error()
		t.missedItsStep = errors.Is(err, errStepMissed)
		if errors.Is(err, t.errStockStepsUnseen) { // Give the same reason as the other scenarios, with no prefix.
			t.Fault.WhyMissed = t.errStockStepsUnseen.Error()
		}
		if t.missedItsStep { // WhyMissed ends with the text of errStepMissed, and this completes that sentence.
			t.Fault.WhyMissed += fmt.Sprintf(" %d, though earlier orders did", t.stepIndex+1)
		}
		return nil
	}
}

func (s *Service) reportProgress(scenario Scenario, step, trialsLeft int) {
	where := fmt.Sprintf("step %d of %d", step+1, len(s.steps))
	if scenario.isRush {
		where = "a rush"
	} else if step == len(s.steps) {
		where = "after the answer"
	}
	// A passing trial waits for at most Pause. Its restock and its buyers take about two seconds more.
	timeLeft := time.Duration(trialsLeft) * (s.Pause + 2*time.Second)
	s.Progress(fmt.Sprintf("  %-9s %-17s at most about %s left", scenario.Name, where, timeLeft.Round(time.Second)))
}

// describeCoverage describes what a passed scenario has tested.
func (s *Service) describeCoverage(scenario Scenario) string {
	if scenario.isRush {
		return fmt.Sprintf("%d buyers for %d units, %d at a time", rushBuyers, rushStock, rushInFlight)
	}
	return fmt.Sprintf("%s, with a pause of up to %s", english.Plural(len(s.steps), "step", ""), s.Pause)
}

// Throughput starts the instances again with no proxy, and measures how fast they can sell. The instances bypass their
// proxies from then on, so call Throughput after the scenarios.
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
		r.OfferLoad(ctx, traffic.Load{URLs: s.URLs, InFlight: rushInFlight, Count: stock, Duration: warmUp + measured})
		r.Measured = lab.Window{From: from, To: from.Add(min(measured, time.Since(from)))}
		return nil
	}})
	return lab.Judge(history, s.Expectation(Scenario{})), history.Err
}
