package loadtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/outside"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/recipes"
	"shop/loadtest/stack"
)

type (
	// A Subject is a service to check from outside.
	Subject = outside.Subject
	// InventoryCommands are the commands that stock a subject and count its orders.
	InventoryCommands = outside.InventoryCommands
	// An OrderTemplate is the request that buys one unit from a subject.
	OrderTemplate = traffic.OrderTemplate
)

// RecipePause is the default --pause for the recipes, whose lease is short.
const RecipePause = outside.RecipePause

// CheckScenarios lists the scenarios of `shop check`.
func CheckScenarios() (names []string) {
	for _, s := range outside.Scenarios {
		names = append(names, s.Name)
	}
	return names
}

// CheckOptions are the flags of `shop check`.
type CheckOptions struct {
	Output
	// Shop is the path of the binary, which has etcd and the recipes built in.
	Shop      string
	Scenarios []string
	// Service is the user's service. If Recipes is set, the recipes are checked instead, and only Service.Pause is
	// used.
	Service Subject
	Recipes []recipes.Recipe
}

// A subjectCheck is the state of the check of one subject, which is the user's service or a recipe.
type subjectCheck struct {
	outside.Subject
	// whyUnchecked, if set, says why the subject cannot be checked.
	whyUnchecked error
	// service is nil until the subject has been started.
	service *outside.Service
	// results is indexed by the scenario's name.
	results map[string]lab.Result
}

// Check finds the step at which a service, or each recipe, goes wrong. It fails unless every run went as expected.
// If ctx ends, it reports the scenarios that have ended.
func Check(ctx context.Context, o CheckOptions) error {
	if err := os.MkdirAll(o.Dir, 0o755); err != nil {
		return err
	}
	results := report.Results{Started: time.Now()}
	local, err := stack.NewTemp(o.Shop)
	if err != nil {
		return err
	}
	defer local.Close()
	fmt.Fprintln(o.Progress, "Starting the servers.")
	shared, err := outside.StartShared(ctx, local)
	if err != nil {
		return orInterrupted(ctx, err)
	}

	subjects := o.subjects(shared)
	defer func() {
		for _, s := range subjects {
			if s.service != nil {
				s.service.Close()
			}
		}
	}()
	// Starting a subject is CPU-bound, so only four start at a time. Scenarios mostly wait for leases to expire, so all
	// subjects run them concurrently.
	forEachConcurrently(subjects, 4, func(s *subjectCheck) { o.prepareSubject(ctx, shared, s) })
	forEachConcurrently(subjects, len(subjects), func(s *subjectCheck) { o.runScenarios(ctx, s) })
	for _, s := range subjects {
		err := s.addThroughput(ctx)
		if err != nil && ctx.Err() == nil {
			warning := fmt.Sprintf("The throughput of %s could not be measured: %v", s.Name, err)
			results.Warnings = append(results.Warnings, warning)
		}
	}

	return orInterrupted(ctx, o.publishCheck(results, subjects, shared))
}

// publishCheck adds the subjects' runs to the results, and publishes them. It does nothing if no run has ended.
func (o CheckOptions) publishCheck(
	results report.Results, subjects []*subjectCheck, shared outside.SharedServers,
) error {
	for _, scenario := range o.chosenScenarios() {
		description := scenario.Describe(o.manualPathFrom("."), o.manualPathFrom(o.Dir))
		results.Scenarios = append(results.Scenarios, description)
		for _, s := range subjects {
			if result, ended := s.results[scenario.Name]; ended {
				results.Runs = append(results.Runs, result)
			}
		}
	}
	if results.Runs == nil {
		return nil
	}

	results.Setup = []report.Fact{{Name: "Machine", Value: cluster.DescribeMachine()}}
	for server, about := range shared.Descriptions {
		results.Setup = append(results.Setup, report.Fact{Name: string(server), Value: about})
	}

	err := o.publish(results, nil)
	runsErr, isUnexpected := errors.AsType[*unexpectedRunsError](err)
	if isUnexpected && o.Recipes == nil {
		return fmt.Errorf("your service did not pass %d of %d scenarios", runsErr.unexpected, runsErr.runs)
	}
	return err
}

// manualPathFrom returns the relative path from a folder to the manual's page on findings. The manual is beside the
// binary in a release archive, and one level up in a clone. If it is in neither place, the result is
// outside.ManualPage.
func (o CheckOptions) manualPathFrom(folder string) string {
	folder, _ = filepath.Abs(folder) // if this fails, so does filepath.Rel below
	for _, manualRoot := range []string{".", ".."} {
		page := filepath.Join(filepath.Dir(o.Shop), manualRoot, outside.ManualPage)
		_, statErr := os.Stat(page)
		path, relErr := filepath.Rel(folder, page)
		if statErr == nil && relErr == nil {
			return path
		}
	}
	return outside.ManualPage
}

func forEachConcurrently(subjects []*subjectCheck, limit int, do func(*subjectCheck)) {
	var running errgroup.Group
	running.SetLimit(limit)
	for _, s := range subjects {
		running.Go(func() error {
			do(s)
			return nil
		})
	}
	_ = running.Wait() // nothing returns an error
}

func (o CheckOptions) chosenScenarios() []outside.Scenario {
	unwanted := func(s outside.Scenario) bool { return !slices.Contains(o.Scenarios, s.Name) }
	return slices.DeleteFunc(slices.Clone(outside.Scenarios), unwanted)
}

func (o CheckOptions) subjects(shared outside.SharedServers) (all []*subjectCheck) {
	if o.Recipes == nil {
		missing := shared.CheckInstalled()
		if missing != nil {
			fmt.Fprintln(o.Progress, "Warning: a service that needs this missing server cannot be checked:", missing)
		}
		return []*subjectCheck{{Subject: o.Service, results: map[string]lab.Result{}}}
	}
	for _, r := range o.Recipes {
		subject := outside.RecipeSubject(o.Shop, r, o.Service.Pause)
		s := &subjectCheck{Subject: subject, results: map[string]lab.Result{}}
		if missing := shared.Missing[cluster.ZooKeeper]; missing != nil && r.NeedsZooKeeper {
			s.whyUnchecked = &lab.SkipError{Why: missing.Error()}
		}
		all = append(all, s)
	}
	return all
}

// progressMu serializes the progress lines, since subjects are checked concurrently.
var progressMu sync.Mutex

func (o CheckOptions) printProgress(line string) {
	progressMu.Lock()
	defer progressMu.Unlock()
	fmt.Fprintln(o.Progress, line)
}

// prepareSubject starts a subject. If the subject cannot be checked, each scenario gets a result that says why.
func (o CheckOptions) prepareSubject(ctx context.Context, shared outside.SharedServers, s *subjectCheck) {
	if s.whyUnchecked == nil {
		s.whyUnchecked = o.startService(ctx, shared, s)
	}
	if s.whyUnchecked == nil || ctx.Err() != nil {
		return
	}
	for _, scenario := range o.chosenScenarios() {
		s.results[scenario.Name] = lab.Judge(lab.History{Err: s.whyUnchecked}, s.Expectation(scenario))
	}
}

func (o CheckOptions) startService(ctx context.Context, shared outside.SharedServers, s *subjectCheck) (err error) {
	s.service, err = outside.New(ctx, shared, s.Subject, filepath.Join(o.Dir, "logs"))
	if err != nil {
		return err
	}

	if o.Recipes == nil {
		s.service.Progress = o.printProgress
		o.printProgress("Starting two instances, and trying an order.")
	} else if o.Verbose {
		s.service.Progress = func(line string) { o.printProgress(s.Name + ": " + line) }
	}
	return s.service.Prepare(ctx)
}

func (o CheckOptions) runScenarios(ctx context.Context, s *subjectCheck) {
	if s.whyUnchecked != nil {
		return
	}
	defer s.service.Stop()
	s.service.Check(ctx, o.chosenScenarios(), func(result lab.Result) {
		s.results[result.Scenario] = result
		if o.Recipes == nil {
			o.printProgress(report.CheckHeadline(result))
		}
	})
	if o.Recipes != nil && ctx.Err() == nil {
		o.printProgress("Checked " + s.Name + ".")
	}
}

// addThroughput measures the subject's speed without the proxies through which the scenarios intercept its messages.
// It adds the figures to the result of the sale scenario. It does nothing if that scenario was not chosen, or if the
// subject could not be checked.
func (s *subjectCheck) addThroughput(ctx context.Context) error {
	sale, chosen := s.results[outside.SaleScenario.Name]
	canBeMeasured := s.whyUnchecked == nil && chosen && ctx.Err() == nil
	if !canBeMeasured {
		return nil
	}
	s.service.Progress("Measuring throughput, on new instances with no proxy.")
	timed, err := s.service.Throughput(ctx)
	sale.OrdersPerS = timed.OrdersPerS
	sale.AchievedPerS = timed.AchievedPerS
	sale.P50 = timed.P50
	sale.P99 = timed.P99
	s.results[outside.SaleScenario.Name] = sale
	return err
}
