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
	// ShelfCommands are the commands that stock a subject and count its orders.
	ShelfCommands = outside.ShelfCommands
	// An OrderTemplate is the request that buys one unit of it.
	OrderTemplate = traffic.Template
)

// RecipePause is the usual --pause of the recipes, whose lease is short.
const RecipePause = outside.RecipePause

// CheckScenarios lists the names that a check takes.
func CheckScenarios() (names []string) {
	for _, s := range outside.Scenarios {
		names = append(names, s.Name)
	}
	return names
}

// CheckOptions are the flags of `shop check`.
type CheckOptions struct {
	Output
	// Shop is the path of the binary, which carries etcd and the recipes.
	Shop      string
	Scenarios []string
	// Service is checked unless there are Recipes. Those take only its Pause.
	Service Subject
	Recipes []recipes.Recipe
}

// A subjectRun is the check of one subject.
type subjectRun struct {
	outside.Subject
	// unfit, if set, is why it cannot be checked.
	unfit   error
	service *outside.Service
	// results are by scenario.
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
		return interrupted(ctx, err)
	}

	subjects := o.subjects(shared)
	defer func() {
		for _, s := range subjects {
			if s.service != nil {
				s.service.Close()
			}
		}
	}()
	// Trials mostly wait for leases to run out, so all subjects have theirs at once. Starting takes the processor.
	eachAtOnce(subjects, 4, func(s *subjectRun) { o.prepare(ctx, shared, s) })
	eachAtOnce(subjects, len(subjects), func(s *subjectRun) { o.runScenarios(ctx, s) })
	for _, s := range subjects {
		err := s.addThroughput(ctx)
		if err != nil && ctx.Err() == nil {
			results.Warnings = append(results.Warnings, fmt.Sprintf("%s has no throughput: %v", s.Name, err))
		}
	}

	for _, scenario := range o.chosen() {
		results.Scenarios = append(results.Scenarios, scenario.Describe(o.pageFrom("."), o.pageFrom(o.Dir)))
		for _, s := range subjects {
			if result, ended := s.results[scenario.Name]; ended {
				results.Runs = append(results.Runs, result)
			}
		}
	}
	if results.Runs == nil {
		return interrupted(ctx, nil)
	}
	results.Setup = []report.Fact{{Name: "Machine", Value: cluster.DescribeMachine()}}
	for server, about := range shared.Descriptions {
		results.Setup = append(results.Setup, report.Fact{Name: string(server), Value: about})
	}
	err = o.publish(results, nil)
	found, isSurprise := errors.AsType[*surpriseError](err)
	if isSurprise && o.Recipes == nil {
		err = fmt.Errorf("your service did not pass %d of %d scenarios", found.surprises, found.runs)
	}
	return interrupted(ctx, err)
}

// pageFrom leads from a folder to the manual's page on findings. That is beside the binary in a release archive,
// and above it in a clone. If it is in neither place, the path is that within the manual.
func (o CheckOptions) pageFrom(folder string) string {
	folder, _ = filepath.Abs(folder) // a path that is not absolute has no way to the page either
	for _, above := range []string{".", ".."} {
		page := filepath.Join(filepath.Dir(o.Shop), above, outside.Page)
		_, statErr := os.Stat(page)
		path, relErr := filepath.Rel(folder, page)
		if statErr == nil && relErr == nil {
			return path
		}
	}
	return outside.Page
}

func eachAtOnce(subjects []*subjectRun, most int, do func(*subjectRun)) {
	var running errgroup.Group
	running.SetLimit(most)
	for _, s := range subjects {
		running.Go(func() error {
			do(s)
			return nil
		})
	}
	_ = running.Wait() // nothing returns an error
}

func (o CheckOptions) chosen() []outside.Scenario {
	unwanted := func(s outside.Scenario) bool { return !slices.Contains(o.Scenarios, s.Name) }
	return slices.DeleteFunc(slices.Clone(outside.Scenarios), unwanted)
}

func (o CheckOptions) subjects(shared outside.Shared) (all []*subjectRun) {
	if o.Recipes == nil {
		missing := shared.CheckInstalled()
		if missing != nil {
			fmt.Fprintln(o.Progress, "Warning: a service that needs this server cannot be checked:", missing)
		}
		return []*subjectRun{{Subject: o.Service, results: map[string]lab.Result{}}}
	}
	for _, r := range o.Recipes {
		s := &subjectRun{Subject: outside.RecipeSubject(o.Shop, r, o.Service.Pause), results: map[string]lab.Result{}}
		if missing := shared.Missing[cluster.ZooKeeper]; missing != nil && r.NeedsZooKeeper {
			s.unfit = &lab.SkipError{Why: missing.Error()}
		}
		all = append(all, s)
	}
	return all
}

// saying keeps the lines of subjects that run at once from mixing.
var saying sync.Mutex

func (o CheckOptions) say(line string) {
	saying.Lock()
	defer saying.Unlock()
	fmt.Fprintln(o.Progress, line)
}

// prepare leaves a subject that cannot be checked with a result for every scenario, which says why.
func (o CheckOptions) prepare(ctx context.Context, shared outside.Shared, s *subjectRun) {
	err := s.unfit
	if err == nil {
		s.service, err = outside.New(ctx, shared, s.Subject, filepath.Join(o.Dir, "logs"))
	}
	if err == nil {
		if o.Recipes == nil {
			s.service.Progress = o.say
			o.say("Starting two instances, and trying an order.")
		} else if o.Verbose {
			s.service.Progress = func(line string) { o.say(s.Name + ": " + line) }
		}
		err = s.service.Prepare(ctx)
	}
	s.unfit = err
	if err == nil || ctx.Err() != nil {
		return
	}
	for _, scenario := range o.chosen() {
		s.results[scenario.Name] = lab.Judge(lab.History{Err: err}, s.Expectation(scenario))
	}
}

func (o CheckOptions) runScenarios(ctx context.Context, s *subjectRun) {
	if s.unfit != nil {
		return
	}
	defer s.service.Stop()
	s.service.Check(ctx, o.chosen(), func(result lab.Result) {
		s.results[result.Scenario] = result
		if o.Recipes == nil {
			o.say(report.CheckHeadline(result))
		}
	})
	if o.Recipes != nil && ctx.Err() == nil {
		o.say("Checked " + s.Name + ".")
	}
}

// addThroughput stores the figures of a run with no proxy beside the verdict of the rush, if that was chosen.
func (s *subjectRun) addThroughput(ctx context.Context) error {
	rush, chosen := s.results[outside.SaleScenario.Name]
	canBeMeasured := s.unfit == nil && chosen && ctx.Err() == nil
	if !canBeMeasured {
		return nil
	}
	s.service.Progress("Measuring throughput, on new instances with no proxy.")
	timed, err := s.service.Throughput(ctx)
	rush.OrdersPerS, rush.AchievedPerS, rush.P50, rush.P99 = timed.OrdersPerS, timed.AchievedPerS, timed.P50, timed.P99
	s.results[outside.SaleScenario.Name] = rush
	return err
}
