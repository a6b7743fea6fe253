package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
)

// A target is a bound on a figure, for each of some strategies.
type target struct {
	what       string
	strategies []string
	figure     func(strategy string) float64
	bound      float64
	atMost     bool
}

// libraries has the peer that each lock is measured against with BATCH_MAX=1.
var libraries = map[string]string{
	"redis": redsyncOne, "redis-fair": redsyncOne, "redlock": redsyncFive, "etcd": etcdMutex, "zookeeper": zkLock, "pg-row": forUpdate,
}

func (all results) targets() []target {
	// ratio divides by a peer, or without one by the strategy itself.
	ratio := func(of measure, workload, base, peer string) func(string) float64 {
		return func(s string) float64 {
			if peer != "" {
				return all.median(workload, s, of) / all.median(base, peer, of)
			}
			return all.median(workload, s, of) / all.median(base, s, of)
		}
	}
	best := strategies[0]
	for _, s := range strategies {
		if top := all.median("hot", best, perS); math.IsNaN(top) || all.median("hot", s, perS) > top {
			best = s
		}
	}
	unbatched := func(s string) float64 { return ratio(perS, "unbatched", "hot", libraries[s])(s) }
	return []target{
		{"Hot product ÷ conditional UPDATE", strategies, ratio(perS, "hot", "hot", update), 3, false},
		{"Hot product ÷ redsync", strategies, ratio(perS, "hot", "hot", redsyncOne), 8, false},
		{"Hot product's p99 ÷ conditional UPDATE's", strategies, ratio(p99, "hot", "hot", update), 1, true},
		{"Best strategy ÷ conditional UPDATE", []string{best}, ratio(perS, "hot", "hot", update), 4, false},
		{"Best strategy ÷ Redis script (an aim)", []string{best}, ratio(perS, "hot", "hot", script), 1, false},
		{"`BATCH_MAX=1` ÷ its peer", slices.Sorted(maps.Keys(libraries)), unbatched, 0.8, false},
		{"Refusals ÷ gin doing nothing", strategies, ratio(perS, "sold-out", "hot", ceiling), 0.6, false},
		{"8 instances ÷ 2", strategies, ratio(perS, "eight", "hot", ""), 0.6, false},
		{"Slowest of 8 instances ÷ an even share", strategies, func(s string) float64 { return all.median("eight", s, share) }, 0.5, false},
		{"2,560 in flight ÷ 256", strategies, ratio(perS, "crowd", "hot", ""), 0.6, false},
		{"1,000 products ÷ conditional UPDATE", []string{"pg-row", "atomic"}, ratio(perS, "spread", "spread", update), 0.7, false},
		{"One buyer's p50 ÷ conditional UPDATE's", []string{"redis"}, ratio(p50, "lone", "lone", update), 3, true},
		{"MB of an instance with 2,560 in flight", strategies, func(s string) float64 { return all.median("crowd", s, peakMB) }, 150, true},
	}
}

func (all results) printTargets(w io.Writer) {
	fmt.Fprint(w, "\n## Targets\n\n| Figure | Target | Reached | Missed by |\n|---|---|---|---|\n")
	for _, t := range all.targets() {
		var figures []float64
		var missed []string
		for _, s := range t.strategies {
			figure := t.figure(s)
			if math.IsNaN(figure) {
				continue
			}
			if figures = append(figures, figure); t.atMost && figure > t.bound || !t.atMost && figure < t.bound {
				missed = append(missed, fmt.Sprintf("`%s` (%s)", s, number(figure)))
			}
		}
		if figures == nil {
			continue
		}
		reached := slices.Compact([]string{number(slices.Min(figures)), number(slices.Max(figures))})
		sign := map[bool]string{true: "≤", false: "≥"}[t.atMost]
		fmt.Fprintf(w, "| %s | %s %g | %s | %s |\n", t.what, sign, t.bound, strings.Join(reached, "–"), strings.Join(missed, ", "))
	}
}
