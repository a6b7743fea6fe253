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
	for _, e := range slices.Concat(heats()...) {
		if all = append(all, e.name); !e.extra {
			usual = append(usual, e.name)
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

// plan interleaves the rounds, so that a slow minute touches every entrant alike.
func (c *runCmd) plan() (trials []trial, err error) {
	chosen, err := c.chosen()
	entrants := slices.DeleteFunc(slices.Concat(strategies, baselines), func(name string) bool {
		return c.Entrants != nil && !slices.Contains(c.Entrants, name)
	})
	for round := range c.Repeat {
		for _, heat := range heats() {
			for _, entrant := range entrants {
				for _, e := range heat {
					if slices.Contains(chosen, e.name) && slices.Contains(e.entrants, entrant) && (round == 0 || c.repeats(e, entrant)) {
						trials = append(trials, c.trialsOf(e, entrant, round)...)
					}
				}
			}
		}
	}
	return trials, err
}

// repeats reports whether an entrant runs a contest in every round. A full run has time for that only on the four shapes.
func (c *runCmd) repeats(e contest, entrant string) bool {
	if c.Only != nil {
		return e.length == 0
	}
	return e.name == e.shape.Name && (slices.Contains(besideUpdate, entrant) || entrant == script)
}

// trialsOf is one entrant's trials in one round of a contest.
func (c *runCmd) trialsOf(e contest, entrant string, round int) (trials []trial) {
	e.instances, e.inFlight, e.length = cmp.Or(e.instances, 2), cmp.Or(e.inFlight, usualInFlight), cmp.Or(e.length, c.Length)
	t := trial{contest: e, entrant: entrant, shop: c.Shop, warmUp: c.WarmUp, seed: c.Seed, round: round}
	if e.inFlight == crowdInFlight { // its connections take that long to open
		t.warmUp = max(t.warmUp, time.Second)
	}
	if e.inFlight == crowdInFlight && e.action == reading { // its readers all connect at once
		t.warmUp = max(t.warmUp, 2*time.Second)
	}
	if e.pinned { // eight new instances share two cores while they connect and learn their pace
		t.warmUp = max(t.warmUp, 2*time.Second)
	}
	if !t.isBaseline() {
		if !e.compared || c.OtherBuild == "" {
			return []trial{t}
		}
		other := t
		other.name, other.shop = otherBuildOf(e.name), c.OtherBuild
		if round%2 == 1 { // neither build always runs second
			return []trial{other, t}
		}
		return []trial{t, other}
	}
	pools := []int{2}
	if c.BaselinePool != nil {
		pools = c.BaselinePool
	} else if entrant == update {
		pools = e.pools
	}
	for _, t.baselinePool = range pools {
		trials = append(trials, t)
	}
	return trials
}
