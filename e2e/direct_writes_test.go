package e2e_test

import (
	"fmt"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// These tests are of direct writes, which join no batch: creating a product or a limit group,
// and closing an idempotency key.

func productInGroup(sku, group string) string {
	return fmt.Sprintf(`{"sku":%q,"stock":1,"limit_group":%q}`, sku, group)
}

func (i *instance) addToGroup(sku, group string) answer {
	return i.call("POST", "/v1/products", productInGroup(sku, group))
}

func (i *instance) moveToGroup(sku, group string) answer {
	return i.call("PATCH", productPath(sku), fmt.Sprintf(`{"limit_group":%q}`, group))
}

// In each case, more requests wait for a row lock than any pool has connections.
// They are still waiting when the other requests have been answered, so they cannot have delayed the others.
func TestWritesThatWaitForALockDelayNoOthers(t *testing.T) {
	t.Parallel()
	const crowd = 6
	const lockGroups = `SELECT FROM limit_groups FOR UPDATE`
	for name, c := range map[string]struct {
		sql     string
		request func(i *instance, n string) answer
		outcome string
	}{
		"edits into a group": {
			lockGroups, func(i *instance, n string) answer { return i.moveToGroup("p"+n, "g0") }, "200",
		},
		"creations in one group": {
			lockGroups, func(i *instance, n string) answer { return i.addToGroup("new"+n, "g0") }, "201",
		},
		"creations in many groups": {
			lockGroups, func(i *instance, n string) answer { return i.addToGroup("new"+n, "g"+n) }, "201",
		},
		"new groups that replace unused look-alikes": {
			lockGroups, func(i *instance, n string) answer { return i.addToGroup("new"+n, "G"+n) }, "201",
		},
		"closings of idempotency keys that are being written": {
			`INSERT INTO idempotency_keys (key, request_hash) SELECT sku, '' FROM products`,
			func(i *instance, n string) answer { return i.closeIdempotencyKey("p" + n) }, "200",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := deploy(t, nil).serve(nil)
			i.importCSV(numberedRows("sku,stock", "p%d,1", crowd))
			i.exec(`INSERT INTO limit_groups (name) SELECT replace(sku, 'p', 'g') FROM products`)
			endTransaction := i.beginInSession(`BEGIN; ` + c.sql)
			waiting := later(func() []answer {
				return atOnce(crowd, func(n int) answer { return c.request(i, fmt.Sprint(n)) })
			})
			i.awaitMetric("shop_waiting_requests", crowd)

			i.create("free", 1)
			i.expect("201", i.addToGroup("grouped", "another group"))
			i.expect("200", i.moveToGroup("free", "a third group"))
			i.expect("201", i.buy("free"))
			i.expect("200", i.closeIdempotencyKey("another key"))

			equal(t, "requests still waiting", i.metric("shop_waiting_requests"), crowd)
			endTransaction("ROLLBACK")
			equal(t, "the crowd", tally(<-waiting), fmt.Sprintf("map[%s:%d]", c.outcome, crowd))
		})
	}
}

func TestSlowCreationsAndClosingsTakeNoConnectionOfABatch(t *testing.T) {
	t.Parallel()
	const crowd = 12
	i := deploy(t, nil).serve(nil)
	i.importCSV(numberedRows("sku,stock", "p%d,1", crowd) + "free,1")
	i.exec(`CREATE TABLE gate AS SELECT true AS closed;
		CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			WHILE (SELECT closed FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP;
			RETURN NEW;
		END $$;
		CREATE TRIGGER slow BEFORE INSERT ON products FOR EACH ROW EXECUTE FUNCTION wait_at_gate();
		CREATE TRIGGER slow BEFORE INSERT ON limit_groups FOR EACH ROW EXECUTE FUNCTION wait_at_gate();
		CREATE TRIGGER slow BEFORE INSERT ON idempotency_keys FOR EACH ROW EXECUTE FUNCTION wait_at_gate()`)
	waiting := later(func() []answer {
		return atOnce(crowd, func(n int) answer {
			name := fmt.Sprint("new", n)
			switch n % 3 {
			case 0:
				return i.call("POST", "/v1/products", fmt.Sprintf(`{"sku":%q,"stock":1}`, name))
			case 1:
				return i.moveToGroup(fmt.Sprint("p", n), name)
			}
			return i.closeIdempotencyKey(name)
		})
	})
	i.awaitMetric("shop_waiting_requests", crowd)
	i.expect("201", i.buy("free"))
	i.exec(`UPDATE gate SET closed = false`)
	equal(t, "the crowd", tally(<-waiting), "map[200:8 201:4]")
}

func TestACreationInAGroupThatStaysLockedIsBusyAndChangesNothing(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	patient, impatient := d.serve(nil), d.serve(stack.Settings{"LOCK_WAIT": "500ms"})
	patient.expect("201", patient.addToGroup("first", "shoe"))
	endTransaction := d.beginInSession(`BEGIN; SELECT FROM limit_groups FOR UPDATE`)
	// On a slow machine the time can run out during a query, which is answered as unavailable.
	stacktest.Eventually(t, "the answer is busy", func() bool {
		return impatient.addToGroup("second", "shoe").Code == "busy"
	})
	endTransaction("ROLLBACK")
	patient.expect("201", patient.addToGroup("second", "shoe"))
}
