package main

import (
	"cmp"
	"context"
	"fmt"

	"shop/internal/stack"
	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/traffic"
)

// check fails a trial whose speed came at the cost of its books, a peer's too.
func (t trial) check(ctx context.Context, schema *stack.Schema, attempts []traffic.Attempt) error {
	if t.entrant == script || t.entrant == ceiling {
		return nil // they keep none
	}
	books, err := audit.ReadBooks(ctx, schema.URL, hotProduct[0])
	if err != nil {
		return err
	}
	if len(books.Orders) > 0 { // then every buyer asked for the hot product
		finding := audit.Judge(audit.Record{Stocked: cmp.Or(t.stock, ample), Attempts: attempts, Books: books})
		if finding.Verdict != audit.Held {
			return fmt.Errorf("%s: %v %s", finding.Verdict, finding.Violations, finding.Doubt)
		}
	}
	granted := 0
	for _, a := range attempts {
		if a.Outcome() == traffic.Granted {
			granted++
		}
	}
	conn, err := stack.Connect(ctx, schema.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var stored int
	if err := conn.QueryRow(ctx, `SELECT count(*) FROM orders`).Scan(&stored); err != nil {
		return err
	}
	if granted == 0 || stored < granted {
		return fmt.Errorf("%d orders were granted, and %d are stored", granted, stored)
	}
	return t.command(ctx, schema, "audit")
}
