package e2e_test

import (
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// A retry that reads without a lock can see its first attempt commit between two statements.
// Here that attempt's idempotency key appears just as the retry waits to read the customer's holdings.
func TestRetryDoesNotCountItsOwnOrderAgainstTheLimit(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"atomic", "optimistic", "pg-row", "redis"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		i := d.serve(nil)
		i.createLimited("a", 10, 1)
		first := i.expect("201", i.order("key", "c", line{"a", 1}))
		if strategies.Named(strategy).TakesLock() { // after a refusal, the next read takes no lock
			i.expect("limit_exceeded", i.order("other", "c", line{"a", 1}))
		}
		d.exec(`CREATE TABLE hidden AS TABLE idempotency_keys; DELETE FROM idempotency_keys`)
		endTransaction := d.beginInSession(`BEGIN; LOCK holdings; INSERT INTO idempotency_keys TABLE hidden`)

		retry := later(func() answer { return i.order("key", "c", line{"a", 1}) })
		stacktest.Eventually(t, "the count of the customer's orders", func() bool {
			return d.count(`SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
				WHERE NOT granted AND relation = 'holdings'::regclass AND query LIKE '%SELECT units%'`) > 0
		})
		endTransaction("COMMIT")
		equal(t, "the order", i.expect("201", <-retry).ID, first.ID)
		d.audit()
	})
}
