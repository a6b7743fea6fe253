package main

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// chosenBenchmarks returns the names of the benchmarks that --only selects. Each value of --only is a name or a pattern
// such as crowd*. A value that matches nothing is tried as a prefix.
func (c *runCmd) chosenBenchmarks() ([]string, error) {
	var all, byDefault, chosen []string
	for _, b := range slices.Concat(benchmarkGroups()...) {
		all = append(all, b.name)
		if !b.runsOnlyIfNamed {
			byDefault = append(byDefault, b.name)
		}
	}
	if c.Only == nil {
		return byDefault, nil
	}
	matching := func(pattern string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
			matches, _ := path.Match(pattern, name) // a bad pattern matches nothing
			return !matches
		})
	}
	for _, value := range c.Only {
		names := matching(value)
		if len(names) == 0 {
			names = matching(value + "*")
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("--only: no workload matches %q; choose from %s", value, strings.Join(all, ", "))
		}
		chosen = append(chosen, names...)
	}
	return chosen, nil
}

// plan returns the trials in the order in which they run. Every subject finishes a round before the next round begins,
// so that a temporary slowdown of the machine does not affect all the rounds of one subject.
func (c *runCmd) plan() (trials []trial, err error) {
	chosen, err := c.chosenBenchmarks()
	subjects := slices.DeleteFunc(allSubjects(), func(s subject) bool {
		return c.Subjects != nil && !slices.Contains(c.Subjects, s.name)
	})

	for round := range c.Repeat {
		for _, group := range benchmarkGroups() {
			for _, s := range subjects {
				for _, b := range group {
					takesPart := slices.Contains(chosen, b.name) && s.isIn(b.subjects)
					if takesPart && (round == 0 || c.runsInEveryRound(b, s)) {
						trials = append(trials, c.trialsOf(b, s, round)...)
					}
				}
			}
		}
	}
	return trials, err
}

// runsInEveryRound reports whether a subject runs a benchmark in every round, as opposed to only the first. With
// --only, every benchmark that has no fixed duration is repeated. Without --only, there is time to repeat just the four
// benchmarks that are named after a shape, and just for some subjects.
func (c *runCmd) runsInEveryRound(b benchmark, s subject) bool {
	if c.Only != nil {
		return b.duration == 0
	}
	isPlainShape := b.name == b.shape.Name
	return isPlainShape && s.isInEveryRound
}

// trialsOf returns one subject's trials in one round of a benchmark.
func (c *runCmd) trialsOf(b benchmark, s subject, round int) (trials []trial) {
	b.instances = cmp.Or(b.instances, 2)
	b.inFlight = cmp.Or(b.inFlight, defaultInFlight)
	b.duration = cmp.Or(b.duration, c.Length)
	t := trial{
		benchmark:  b,
		subject:    s,
		shopBinary: c.Shop,
		warmUp:     max(c.WarmUp, b.minWarmUp()),
		seed:       c.Seed,
		round:      round,
	}

	if s.isBaseline() {
		for _, size := range c.poolSizes(b, s) {
			t.baselinePool = size
			trials = append(trials, t)
		}
		return trials
	}

	if !b.comparesBuilds || !slices.Contains(c.otherBuildStrategies, s.name) {
		return []trial{t}
	}
	other := t
	other.name = otherBuildName(b.name)
	other.shopBinary = c.OtherBuild
	if round%2 == 1 { // the builds take turns to run first
		return []trial{other, t}
	}
	return []trial{t, other}
}

// minWarmUp is the time that the benchmark needs to reach a steady state, whatever --warm-up says.
func (b benchmark) minWarmUp() time.Duration {
	switch {
	case b.pinsBuyers:
		// Only the variant "eight" pins its buyers. Eight instances compete for the CPU, so they take longer to
		// open their connections and to adapt their batching to the load.
		return 2 * time.Second
	case b.inFlight == crowdInFlight && b.action == reading: // the readers all connect at once
		return 2 * time.Second
	case b.inFlight == crowdInFlight: // the connections take this long to open
		return time.Second
	}
	return 0
}

// poolSizes lists the pool sizes to try for a baseline.
func (c *runCmd) poolSizes(b benchmark, baseline subject) []int {
	switch {
	case c.BaselinePool != nil:
		return c.BaselinePool
	case baseline.dependsOnPoolSize:
		return b.poolSizes
	}
	return []int{2}
}
