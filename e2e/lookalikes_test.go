package e2e_test

import (
	"fmt"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// insertGrouped stores the products p1, p2 and so on with plain SQL, each in a group of its own: g1, g2 and so on.
func (d *deployment) insertGrouped(count int) {
	d.Helper()
	d.exec(fmt.Sprintf(`
		INSERT INTO limit_groups (name) SELECT 'g' || n FROM generate_series(1, %[1]d) n;
		INSERT INTO products (sku, name, stocked, available, limit_group)
		SELECT 'p' || n, '', 0, 0, 'g' || n FROM generate_series(1, %[1]d) n`, count))
}

// refusesLookAlikes checks that a new SKU and a new group are refused because they look like stored ones.
func (i *instance) refusesLookAlikes(sku, group string) {
	i.Helper()
	places, a := i.importErrors("", fmt.Sprintf("sku,stock,limit_group\n%s,1,\nnew,1,%s", sku, group))
	equal(i.TB, a.body, places, "2:sku 3:limit_group")
	contains(i.TB, i.addToGroup("new", group).Detail, "would be a second group")
}

func TestLookAlikesAreFoundHoweverTheyWereStored(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	d.restore("0011")
	d.insertGrouped(1)
	i := d.serve(nil)
	i.refusesLookAlikes("P1", "G1")

	i.expect("201", i.addToGroup("posted", "1-2"))
	i.refusesLookAlikes("POSTED", "2-Jan")
	i.importCSV("sku,stock,limit_group\n1234567890123456789,1,1.500")
	i.refusesLookAlikes("1234567890123450000", "1500")

	d.exec(`INSERT INTO limit_groups (name) VALUES ('café');
		INSERT INTO products (sku, name, stocked, available, limit_group) VALUES ('007', '', 0, 0, 'café')`)
	// This session stands for another instance, which locks these rows while it indexes the names.
	endTransaction := d.beginInSession(`BEGIN; SELECT FROM unindexed_names FOR UPDATE`)
	i.refusesLookAlikes("7", "CAFÉ")
	endTransaction("ROLLBACK")
	i.refusesLookAlikes("7", "CAFÉ")
	equal(t, "unindexed names", d.count(`SELECT count(*) FROM unindexed_names`), 0)
}

func TestADeletedNameHasNoLookAlikes(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.importCSV("sku,stock,limit_group\ncap,0,hats\nbelt,0,")
	i.expect("204", i.deleteProduct("cap"))
	i.exec(`DELETE FROM products WHERE sku = 'belt'`)
	equal(t, "the import", i.importCSV("sku,stock,limit_group\nCAP,1,HATS\nBELT,1,"), counts{Created: 2})
	equal(t, "hashes left behind", i.count(`SELECT count(*) FROM look_alike_keys WHERE name IN ('cap', 'hats')`), 0)
}

func TestANewNameIsComparedWithFewStoredOnes(t *testing.T) {
	t.Parallel()
	const stored = 5500 // too many for one statement to index
	d := deploy(t, nil)
	d.settings["DATABASE_URL"] = stack.WithParam(d.schema.URL, "application_name", d.schema.Name)
	i := d.serve(nil)
	d.insertGrouped(stored)
	endTransaction := d.beginInSession(`BEGIN; SELECT FROM unindexed_names FOR UPDATE`)
	i.refusesLookAlikes("P999", "G999") // these sort last
	endTransaction("ROLLBACK")
	stacktest.Eventually(t, "all names are indexed", func() bool {
		i.refusesLookAlikes("P999", "G999")
		return d.count(`SELECT count(*) FROM unindexed_names`) == 0
	})
	i.Stop()

	read := d.entriesReadBy("products,limit_groups,look_alike_keys", func() {
		i := d.serve(nil)
		defer i.Stop()
		i.refusesLookAlikes("P999", "G999")
		i.expect("201", i.addToGroup("posted", "one group"))
		i.importCSV("sku,stock,limit_group\nimported,1,another group")
		i.expect("201", i.buy("imported"))
	})
	if read == 0 || read >= stored/2 {
		t.Errorf("the requests read %d rows, with %d names of each kind stored", read, stored)
	}
	equal(t, "unindexed names", d.count(`SELECT count(*) FROM unindexed_names`), 0)
	equal(t, "updates of products that changed an index", d.count(`
		SELECT n_tup_upd - n_tup_hot_upd FROM pg_stat_user_tables WHERE relid = 'products'::regclass`), 0)
}
