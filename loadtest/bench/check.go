package main

import (
	"context"
	"errors"
	"fmt"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/stack"
)

// check returns an error if the trial's ledger is wrong, whether the subject is shop or a baseline. For shop it also
// returns an error if there was a fencing refusal, a token reset or a fallback, any of which means that the lock failed
// to provide mutual exclusion.
func (t trial) check(history lab.History) error {
	if !t.subject.keepsLedger {
		return nil
	}
	if t.action == reading {
		return checkUntouched(history.Ledgers)
	}
	isShop := !t.subject.isBaseline()
	want := lab.Expectation{Case: lab.Case{Fencing: true, Expected: check.Passed, MustExclude: isShop}}
	r := lab.Judge(history, want)
	switch {
	case r.Verdict != check.Passed:
		return fmt.Errorf("%s: %v %s", r.Verdict, r.Violations, r.Note)
	case r.LockFailed():
		return fmt.Errorf("mutual exclusion failed: %d fencing refusals, %d token resets and %d fallbacks",
			r.Fenced, r.TokenResets, r.Fallbacks)
	case isShop && r.LockWasExclusive == nil:
		return errors.New("the metrics of an instance could not be read")
	}
	return nil
}

// checkUntouched returns an error unless every product still has all its units and no orders.
func checkUntouched(ledgers check.Ledgers) error {
	for sku, ledger := range ledgers {
		hasAllUnits := ledger.Stocked == ampleStock && ledger.Available == ampleStock &&
			ledger.MovementSum == ampleStock
		if !hasAllUnits || len(ledger.Orders) > 0 {
			return fmt.Errorf("reads changed the ledger of %s: %+v", sku, *ledger)
		}
	}
	return nil
}

// checkConfirmed returns an error unless the ids are distinct and each belongs to a confirmed order.
func checkConfirmed(ctx context.Context, d deployment, ids []string) error {
	conn, err := stack.Connect(ctx, d.Schema.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var confirmedCount int
	err = conn.QueryRow(ctx, `
		SELECT count(*) FROM (
			SELECT id::text FROM orders WHERE status = 'confirmed' INTERSECT SELECT unnest($1::text[])
		) matched`, ids).Scan(&confirmedCount)
	if err == nil && confirmedCount != len(ids) {
		return fmt.Errorf("%d checkouts succeeded, but only %d of them are confirmed orders", len(ids), confirmedCount)
	}
	return err
}
