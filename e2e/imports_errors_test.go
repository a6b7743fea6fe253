package e2e_test

import (
	"fmt"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// A trigger gives the first two writes the error of a deadlock.
func TestDeadlockOutsideABatchIsLogged(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.exec(`CREATE SEQUENCE tries;
		CREATE FUNCTION deadlock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('tries') <= 2 THEN RAISE deadlock_detected USING DETAIL = 'It waits for ' || NEW.sku; END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER deadlock BEFORE INSERT ON products FOR EACH ROW EXECUTE FUNCTION deadlock()`)
	i.expect("busy", i.call("POST", "/v1/products", `{"sku":"created","stock":1}`))
	i.awaitLog("ended a query to break a deadlock")
	equal(t, "the import", i.importCSV("sku,stock\nimported,1"), counts{Created: 1})
	i.awaitLog("ended an import to break a deadlock")
	contains(t, i.Instance.Log(), "DETAIL: It waits for created", "DETAIL: It waits for imported")
}

func TestFailedAuditShowsTheServersDetail(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.exec(`ALTER TABLE holdings RENAME TO moved;
		CREATE FUNCTION fail() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
			RAISE 'no' USING DETAIL = 'The cause.', HINT = 'The remedy.';
		END $$;
		CREATE VIEW holdings AS SELECT * FROM moved WHERE fail()`)
	out, code := runShop(t, stack.Settings{"DATABASE_URL": i.schema.URL}, "audit")
	equal(t, "exit status", code, 1)
	contains(t, out, "DETAIL: The cause.", "HINT: The remedy.")
}

// An import that changes no product makes an extra write, in order to wait for the standby. A count that matches is
// such an import, but it does raise the shelf version. If the extra write fails, the count must not have been stored.
func TestImportThatIsAnsweredAsFailedHasChangedNothing(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	url := newDatabase(t, pg, pg.Addr)
	d := deploy(t, stack.Settings{"DATABASE_URL": url})
	d.schema = &stack.Schema{URL: url}
	i := d.serve(nil)
	i.create("bowl", 5)
	const shelfVersion = `SELECT shelf_version FROM products`
	before := d.count(shelfVersion)
	matchingCount := fmt.Sprintf("%sbowl,%d,5\n", sheetHeader, before)

	d.exec(`UPDATE pg_proc SET proname = 'hidden_emit_message' WHERE proname = 'pg_logical_emit_message'`)
	i.expect("unavailable", i.call("POST", "/v1/imports", matchingCount))
	equal(t, "the shelf version after the failure", d.count(shelfVersion), before)

	d.exec(`UPDATE pg_proc SET proname = 'pg_logical_emit_message' WHERE proname = 'hidden_emit_message'`)
	equal(t, "the retry", i.importCSV(matchingCount), counts{Unchanged: 1})
	equal(t, "the shelf version after the retry", d.count(shelfVersion), before+1)
}
