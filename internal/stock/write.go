package stock

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// These complete writeSQL where a write needs them, so that a plain sale does not pay for them.
const (
	// @terms is a JSON object by SKU. A product that it lacks keeps its own.
	termsSQL = `,
		(name, max_per_customer, on_sale, opens_at, closes_at, limit_group) = (
			SELECT name, max_per_customer, on_sale, opens_at, closes_at, limit_group
			FROM jsonb_populate_record(p, @terms::text::jsonb -> p.sku)),
		revision = p.revision + (@terms::text::jsonb -> p.sku IS NOT NULL)::int`

	groupsMatchSQL = `
		AND cardinality(@groups::text[]) = (
			SELECT count(*) FROM unnest(@groups::text[], @group_tokens::bigint[], @group_versions::bigint[]) AS w (name, token, version),
			LATERAL (
				SELECT FROM limit_groups g WHERE g.name = w.name
				   AND g.fencing_token = coalesce(w.token, g.fencing_token) AND g.version = coalesce(w.version, g.version)
				FOR UPDATE) locked)`
	groupsWriteSQL = `,
		groups_written AS (
			UPDATE limit_groups SET version = version + 1 WHERE name = ANY (@groups) AND EXISTS (SELECT FROM written))`
)

func (w Write) names() []string {
	names := make([]string, len(w.Updates))
	for i, u := range w.Updates {
		names[i] = u.Name
	}
	return names
}

// statement turns the updates into columns, for one set-based statement.
func (w Write) statement() (string, pgx.NamedArgs) {
	n := len(w.Updates)
	tokens, versions, revisions := make([]pgtype.Int8, n), make([]pgtype.Int8, n), make([]pgtype.Int8, n)
	stocked, available := make([]int64, n), make([]int64, n)
	terms := map[string]*Terms{}
	for i, u := range w.Updates {
		tokens[i], versions[i], revisions[i], stocked[i], available[i] = u.IfToken, u.IfVersion, u.IfRevision, u.Stocked, u.Available
		if u.Terms != nil {
			terms[u.Name] = u.Terms
		}
	}
	parts := split(w.names())
	n = parts[0].to
	args := pgx.NamedArgs{
		"skus": parts[0].keys, "tokens": tokens[:n], "versions": versions[:n], "revisions": revisions[:n],
		"stocked": stocked[:n], "available": available[:n], "relative": w.Relative,
	}
	maps.Copy(args, w.Records.Args)

	var setTerms, matchGroups, writeGroups string
	if len(terms) > 0 {
		text, _ := json.Marshal(terms) // the API takes only times that marshal
		setTerms, args["terms"] = termsSQL, string(text)
	}
	if len(parts) > 1 {
		matchGroups, writeGroups = groupsMatchSQL, groupsWriteSQL
		args["groups"], args["group_tokens"], args["group_versions"] = parts[1].keys, tokens[n:], versions[n:]
	}
	sql := strings.Replace(strings.Replace(writeSQL, "{terms}", setTerms, 1), "{groups}", matchGroups, 1)
	return sql + writeGroups + w.Records.SQL + ` SELECT * FROM written`, args
}
