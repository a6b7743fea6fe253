package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

// checkGroupNames finds what store.AddGroups would refuse, so that a dry run says it too,
// and one answer has every fault.
func (p *plan) checkGroupNames(ctx context.Context, conn *postgres.Conn) error {
	steps := p.stepsWhere(func(s *step) bool { return s.Values.LimitGroup != nil })
	slices.SortFunc(steps, byNumber)
	stepsOf := map[string][]*step{}
	for _, s := range steps {
		stepsOf[*s.Values.LimitGroup] = append(stepsOf[*s.Values.LimitGroup], s)
	}
	// Stored groups come first, so that a misspelling in an early row does not keep out the rows that are right.
	pairs, err := store.CheckGroups(ctx, conn, slices.Sorted(maps.Keys(stepsOf)))
	if err != nil {
		return err
	}
	for _, pair := range pairs {
		for _, s := range stepsOf[pair.New] {
			p.faults.Add(s.Number, "limit_group", pair.Error())
		}
		delete(stepsOf, pair.New)
	}
	var set stock.LookAlikes
	for _, s := range steps {
		group := *s.Values.LimitGroup
		if p.faults.rows[s.Number] {
			continue
		}
		earlier := set.Add(group)
		if earlier != "" && earlier != group {
			p.faults.Add(s.Number, "limit_group", fmt.Sprintf(
				"%s would be another group than %s in row %d; spell them alike, or give them clearly different names",
				stock.Spell(group), stock.Spell(earlier), stepsOf[earlier][0].Number))
		}
	}
	return nil
}

// checkGroupLimits refuses a product that joins a group without a limit, while another of the group will have one.
// A limit binds only the orders that name its own product, so this one would sell without any.
func (p *plan) checkGroupLimits(ctx context.Context, conn *postgres.Conn) error {
	unlimited := p.stepsWhere(func(s *step) bool { return s.changesGroup() && s.terms.LimitPerCustomer == nil })
	limited, err := countLimited(ctx, conn, column(unlimited, func(s *step) string { return *s.terms.LimitGroup }))
	if err != nil {
		return err
	}
	for _, s := range p.steps {
		if s.before.LimitGroup != nil && s.before.LimitPerCustomer != nil {
			limited[*s.before.LimitGroup]--
		}
		if s.terms.LimitGroup != nil && s.terms.LimitPerCustomer != nil {
			limited[*s.terms.LimitGroup]++
		}
	}
	for _, s := range unlimited {
		if group := *s.terms.LimitGroup; limited[group] > 0 || p.job.limitedGroups[group] {
			p.faults.Add(s.Number, "limit_per_customer", "is required, since another product of the group "+
				stock.Spell(group)+" has a limit, and this one would have none; "+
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
	limited := map[string]int{}
	for chunk := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(groups))), chunkSize) {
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
