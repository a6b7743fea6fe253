package report

import (
	"cmp"
	"slices"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// passedOrFailed reports whether the run was neither skipped nor inconclusive. Only then are its figures meaningful.
func passedOrFailed(r lab.Result) bool { return r.Verdict == check.Passed || r.Verdict == check.Failed }

func (r *run) hasChecked(i check.Invariant) bool {
	return !slices.Contains(r.UncheckedInvariants, i.Number())
}

// Name returns the name of the run's row in a table: its strategy, followed by its source's tag.
func (r *run) Name() string { return r.Strategy + r.source.Tag }

func isLease(r *run) bool      { return r.Lease }
func isUnfenced(r *run) bool   { return r.Lease && !r.Fencing }
func isUnbatched(r *run) bool  { return r.BatchMax == 1 || r.NeverBatches }
func isConclusive(r *run) bool { return passedOrFailed(r.Result) }

// noColumn is the column of the scenarios that appear in the fault table, and not in the strategy table.
const noColumn lab.Column = ""

// inColumn returns a predicate that is true for the runs whose scenario fills one of the columns.
func inColumn(columns ...lab.Column) func(*run) bool {
	return func(r *run) bool { return slices.Contains(columns, r.description.Column) }
}

type runs []*run

func (all runs) any(test func(*run) bool) bool { return slices.ContainsFunc(all, test) }

func (all runs) without(test func(*run) bool) runs { return slices.DeleteFunc(slices.Clone(all), test) }

func (all runs) where(test func(*run) bool) runs {
	return all.without(func(r *run) bool { return !test(r) })
}

// groupBy groups the runs that have the same value, in the order in which the values first appear.
func (all runs) groupBy(value func(*run) string) (groups []runs) {
	index := map[string]int{}
	for _, r := range all {
		i, seen := index[value(r)]
		if !seen {
			i = len(groups)
			groups = append(groups, nil)
			index[value(r)] = i
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

// distinct returns the different values of the runs, in the order in which the values first appear.
func (all runs) distinct(value func(*run) string) (values []string) {
	for _, group := range all.groupBy(value) {
		values = append(values, value(group[0]))
	}
	return values
}

// Worst returns the run that a reader most needs to see. Unexpected runs rank first, then failed runs, then passed
// runs. The larger oversell breaks a tie.
func (all runs) Worst() *run {
	rank := func(r *run) int {
		switch {
		case r.IsUnexpected():
			return 0
		case r.Verdict == check.Failed:
			return 1
		case isConclusive(r):
			return 2
		}
		return 3
	}
	return slices.MinFunc(all, func(a, b *run) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(b.Oversold, a.Oversold))
	})
}
