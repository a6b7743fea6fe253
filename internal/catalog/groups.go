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
// store.LockOrAddGroups would refuse it too, but this check also runs in a dry run, and lets one response list every
// error.
func (p *plan) checkGroupNames(ctx context.Context, conn *postgres.Conn) error {
	rows := p.rowsWhere(func(row *plannedRow) bool { return row.Values.LimitGroup != nil })
	slices.SortFunc(rows, byRowNumber)
	names := mapSlice(rows, func(row *plannedRow) string { return *row.Values.LimitGroup })
	slices.Sort(names)
	pairs, err := store.FindLookAlikeGroups(ctx, conn, slices.Compact(names))
	if err != nil {
		return err
	}

	// A name may resemble several stored groups. Iterating backward keeps the first of them.
	lookAlikeOf := map[string]store.LookAlikeGroup{}
	for _, pair := range slices.Backward(pairs) {
		lookAlikeOf[pair.New] = pair
	}

	var namesInFile stock.LookAlikes
	firstRowOf := map[string]int{}
	for _, row := range rows {
		group := *row.Values.LimitGroup
		// A name that resembles a stored group is not added to namesInFile. Otherwise a misspelling in an early row
		// would cause later rows with the correct spelling to be refused.
		pair, resemblesStored := lookAlikeOf[group]
		if resemblesStored {
			p.errs.add(row.Number, "limit_group", pair.Error())
			continue
		}

		earlier := namesInFile.Add(group)
		if earlier == "" {
			firstRowOf[group] = row.Number
		} else if earlier != group {
			p.errs.add(row.Number, "limit_group", fmt.Sprintf(
				"%s looks like the group %s in row %d; spell them alike, or give them clearly different names",
				stock.QuoteName(group), stock.QuoteName(earlier), firstRowOf[earlier]))
		}
	}
	return nil
}

// checkGroupLimits refuses a product that has no limit and joins a group in which another product will have a limit.
// A limit applies only to orders for its own product, so the joining product would sell without a limit.
func (p *plan) checkGroupLimits(ctx context.Context, conn *postgres.Conn) error {
	joiningWithoutLimit := p.rowsWhere(func(row *plannedRow) bool { return row.joinsGroup() && !row.after.hasLimit })
	if len(joiningWithoutLimit) == 0 {
		return nil
	}

	groups := mapSlice(joiningWithoutLimit, func(row *plannedRow) string { return *row.after.group })
	productsWithLimit, err := countProductsWithLimit(ctx, conn, groups)
	if err != nil {
		return err
	}

	// This loop adjusts productsWithLimit to what it will be after the import.
	for _, row := range p.rows {
		if row.before.group != nil && row.before.hasLimit {
			productsWithLimit[*row.before.group]--
		}
		if row.after.group != nil && row.after.hasLimit {
			productsWithLimit[*row.after.group]++
		}
	}

	for _, row := range joiningWithoutLimit {
		group := *row.after.group
		// p.rows lacks the rows that have errors, but limitedGroups also covers the limits that those rows set.
		_, limitedInFile := slices.BinarySearch(p.job.limitedGroups, group)
		if productsWithLimit[group] > 0 || limitedInFile {
			p.errs.add(row.Number, "limit_per_customer", "is required, since another product of the group "+
				stock.QuoteName(group)+" has a limit, and this one would have none; "+
				"give it one, or set its group with PATCH")
		}
	}
	return nil
}

// countProductsWithLimit counts, for each group, the stored products that have a limit.
func countProductsWithLimit(ctx context.Context, conn *postgres.Conn, groups []string) (map[string]int, error) {
	type groupCount struct {
		Group    string
		Products int
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(groups)))

	productsWithLimit := map[string]int{}
	for chunk := range slices.Chunk(distinct, chunkSize) {
		if ctx.Err() != nil {
			return nil, ErrBusy
		}
		counts, err := postgres.QueryAll(ctx, conn, pgx.RowToStructByPos[groupCount], `
			SELECT limit_group, count(*) FROM products
			WHERE limit_group = ANY ($1::text[]) AND max_per_customer IS NOT NULL
			GROUP BY limit_group`, chunk)
		if err != nil {
			return nil, err
		}
		for _, count := range counts {
			productsWithLimit[count.Group] = count.Products
		}
	}
	return productsWithLimit, nil
}
