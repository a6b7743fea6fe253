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

// plan interleaves the rounds, so that a slow minute touches every subject alike.
func (c *runCmd) plan() (trials []trial, err error) {
	chosen, err := c.chosen()
	subjects := slices.DeleteFunc(allSubjects(), func(s subject) bool {
		return c.Subjects != nil && !slices.Contains(c.Subjects, s.name)
	})
	for round := range c.Repeat {
		for _, group := range benchmarkGroups() {
			for _, s := range subjects {
				for _, b := range group {
					if slices.Contains(chosen, b.name) && s.isIn(b.subjects) && (round == 0 || c.repeats(b, s)) {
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

// trialsOf is one subject's trials in one round of a benchmark.
func (c *runCmd) trialsOf(b benchmark, s subject, round int) (trials []trial) {
	b.instances = cmp.Or(b.instances, 2)
	b.inFlight = cmp.Or(b.inFlight, usualInFlight)
	b.length = cmp.Or(b.length, c.Length)
	t := trial{benchmark: b, subject: s, shop: c.Shop, warmUp: c.WarmUp, seed: c.Seed, round: round}
	if b.inFlight == crowdInFlight { // its connections take that long to open
		t.warmUp = max(t.warmUp, time.Second)
	}
	if b.inFlight == crowdInFlight && b.action == reading { // its readers all connect at once
		t.warmUp = max(t.warmUp, 2*time.Second)
	}
	if b.pinned { // eight new instances share two cores while they connect and learn their pace
		t.warmUp = max(t.warmUp, 2*time.Second)
	}
	if !s.isBaseline() {
		if !b.compared || !slices.Contains(c.otherBuildStrategies, s.name) {
			return []trial{t}
		}
		other := t
		other.name, other.shop = otherBuildOf(b.name), c.OtherBuild
		if round%2 == 1 { // neither build always runs second
			return []trial{other, t}
		}
		return []trial{t, other}
	}
	pools := []int{2}
	if c.BaselinePool != nil {
		pools = c.BaselinePool
	} else if s.triesPools {
		pools = b.pools
	}
	for _, t.baselinePool = range pools {
		trials = append(trials, t)
	}
	return trials
}
