package main

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// chosen resolves --only. Each word is a name, a pattern such as crowd*, or else the start of some names.
func (c *runCmd) chosen() ([]string, error) {
	var all, usual, chosen []string
	for _, b := range slices.Concat(benchmarkGroups()...) {
		all = append(all, b.name)
		if !b.extra {
			usual = append(usual, b.name)
		}
	}
	if c.Only == nil {
		return usual, nil
	}
	matching := func(pattern string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
			matches, _ := path.Match(pattern, name) // a bad pattern matches nothing
			return !matches
		})
	}
	for _, word := range c.Only {
		names := matching(word)
		if len(names) == 0 {
			names = matching(word + "*")
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("--only takes %s; not %q", strings.Join(all, ", "), word)
		}
		chosen = append(chosen, names...)
	}
	return chosen, nil
}

// plan interleaves the rounds, so that a slow minute affects every subject alike.
func (c *runCmd) plan() (trials []trial, err error) {
	chosen, err := c.chosen()
	subjects := slices.DeleteFunc(allSubjects(), func(s subject) bool {
		return c.Subjects != nil && !slices.Contains(c.Subjects, s.name)
	})

	for round := range c.Repeat {
		for _, group := range benchmarkGroups() {
			for _, s := range subjects {
				for _, b := range group {
					takesPart := slices.Contains(chosen, b.name) && s.isIn(b.subjects)
					if takesPart && (round == 0 || c.repeats(b, s)) {
						trials = append(trials, c.trialsOf(b, s, round)...)
					}
				}
			}
		}
	}
	return trials, err
}

// repeats reports whether a subject runs a benchmark in every round. A full run has time for that only on the four
// shapes, and only for some subjects.
func (c *runCmd) repeats(b benchmark, s subject) bool {
	if c.Only != nil {
		return b.length == 0
	}
	return b.name == b.shape.Name && s.repeated
}

// trialsOf returns one subject's trials in one round of a benchmark.
func (c *runCmd) trialsOf(b benchmark, s subject, round int) (trials []trial) {
	b.instances = cmp.Or(b.instances, 2)
	b.inFlight = cmp.Or(b.inFlight, usualInFlight)
	b.length = cmp.Or(b.length, c.Length)
	t := trial{
		benchmark: b,
		subject:   s,
		shop:      c.Shop,
		warmUp:    max(c.WarmUp, b.minWarmUp()),
		seed:      c.Seed,
		round:     round,
	}

	if s.isBaseline() {
		for _, size := range c.poolSizes(b, s) {
			t.baselinePool = size
			trials = append(trials, t)
		}
		return trials
	}

	if !b.compared || !slices.Contains(c.otherBuildStrategies, s.name) {
		return []trial{t}
	}
	other := t
	other.name = otherBuildOf(b.name)
	other.shop = c.OtherBuild
	if round%2 == 1 { // the builds take turns to run first
		return []trial{other, t}
	}
	return []trial{t, other}
}

// minWarmUp is the time that the benchmark needs to reach a steady state, whatever --warm-up says.
func (b benchmark) minWarmUp() time.Duration {
	switch {
	case b.pinned: // eight new instances share two cores while they connect and tune their batching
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
	case baseline.triesPools:
		return b.pools
	}
	return []int{2}
}
