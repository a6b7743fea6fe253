package e2e_test

import (
	"testing"

	"shop/loadtest/stack"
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
