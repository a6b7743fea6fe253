package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

// checkGroupNames refuses a new group's name that looks like the name of another group.
// store.AddGroups would refuse it too, but this check also serves a dry run, and lets one answer list every fault.
func (p *plan) checkGroupNames(ctx context.Context, conn *postgres.Conn) error {
	steps := p.stepsWhere(func(s *step) bool { return s.Values.LimitGroup != nil })
	slices.SortFunc(steps, byNumber)
	names := mapSlice(steps, func(s *step) string { return *s.Values.LimitGroup })
	slices.Sort(names)
	pairs, err := store.CheckGroups(ctx, conn, slices.Compact(names))
	if err != nil {
		return err
	}

	// If a name has several pairs, iterating backward keeps the first pair.
	refused := map[string]store.LookAlikeGroup{}
	for _, pair := range slices.Backward(pairs) {
		refused[pair.New] = pair
	}

	var namesInFile stock.LookAlikes
	firstRowOf := map[string]int{}
	for _, s := range steps {
		group := *s.Values.LimitGroup
		// Stored groups are checked first, so that a misspelling in an early row does not get correct rows refused.
		pair, isRefused := refused[group]
		if isRefused {
			p.faults.Add(s.Number, "limit_group", pair.Error())
			continue
		}

		earlier := namesInFile.Add(group)
		if earlier == "" {
			firstRowOf[group] = s.Number
		} else if earlier != group {
			p.faults.Add(s.Number, "limit_group", fmt.Sprintf(
				"%s would be another group than %s in row %d; spell them alike, or give them clearly different names",
				stock.QuoteName(group), stock.QuoteName(earlier), firstRowOf[earlier]))
		}
	}
	return nil
}

// checkGroupLimits refuses a product that has no limit and joins a group in which another product will have a limit.
// A limit applies only to orders for its own product, so the joining product would sell without a limit.
func (p *plan) checkGroupLimits(ctx context.Context, conn *postgres.Conn) error {
	unlimited := p.stepsWhere(func(s *step) bool { return s.changesGroup() && !s.after.hasLimit })
	if len(unlimited) == 0 {
		return nil
	}

	groups := mapSlice(unlimited, func(s *step) string { return *s.after.group })
	limited, err := countLimited(ctx, conn, groups)
	if err != nil {
		return err
	}

	// This loop adjusts the stored counts to what they will be after the import.
	for _, s := range p.steps {
		if s.before.group != nil && s.before.hasLimit {
			limited[*s.before.group]--
		}
		if s.after.group != nil && s.after.hasLimit {
			limited[*s.after.group]++
		}
	}

	for _, s := range unlimited {
		group := *s.after.group
		_, limitedInFile := slices.BinarySearch(p.job.limitedGroups, group)
		if limited[group] > 0 || limitedInFile {
			p.faults.Add(s.Number, "limit_per_customer", "is required, since another product of the group "+
				stock.QuoteName(group)+" has a limit, and this one would have none; "+
				"give it one, or set its group with PATCH")
		}
	}
	return nil
}

// countLimited counts the stored products of each group that have a limit.
func countLimited(ctx context.Context, conn *postgres.Conn, groups []string) (map[string]int, error) {
	type tally struct {
		Group    string
		Products int
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(groups)))

	limited := map[string]int{}
	for chunk := range slices.Chunk(distinct, chunkSize) {
		if ctx.Err() != nil {
			return nil, ErrBusy
		}
		tallies, err := postgres.Collect(ctx, conn, pgx.RowToStructByPos[tally], `
			SELECT limit_group, count(*) FROM products
			WHERE limit_group = ANY ($1::text[]) AND max_per_customer IS NOT NULL
			GROUP BY limit_group`, chunk)
		if err != nil {
			return nil, err
		}
		for _, t := range tallies {
			limited[t.Group] = t.Products
		}
	}
	return limited, nil
}
