package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestTheManualsRestoreSellsNothingTwice(t *testing.T) {
	t.Parallel()
	dumps := map[string]string{"the database": "", "the schema public": "public", "another schema": "inventory"}
	for name, schema := range dumps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			followTheManualsRestore(t, schema)
		})
	}
}

// followTheManualsRestore runs the commands of the manual's page on backup. It dumps the named schema,
// or the whole database if schema is "".
func followTheManualsRestore(t *testing.T, schema string) {
	t.Helper()
	page := readFile(t, "docs/3-operate/5-backup.md")
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page, -1)
	equal(t, "blocks of commands", len(steps), 4)
	pg, dir := stacktest.Postgres(t), t.TempDir()
	old, restored := newDatabase(t, pg, pg.Addr), newDatabase(t, pg, pg.Addr)
	if schema != "" {
		steps[0][1] = strings.Replace(steps[0][1], "pg_dump ", "pg_dump --schema "+schema+" ", 1)
		stacktest.Check(t, (&stack.Schema{URL: old}).Exec(t.Context(), "CREATE SCHEMA IF NOT EXISTS "+schema))
		options := "&options=-csearch_path%3D" + schema
		old, restored = old+options, restored+options
	}
	run := func(step int, shopURL string) {
		shell := exec.CommandContext(t.Context(), "sh", "-ec", steps[step][1])
		shell.Dir = dir
		shell.Env = []string{
			"PATH=" + pg.Bin + ":" + os.Getenv("PATH"),
			"OLD=" + old,
			"NEW=" + restored,
			"SHOP=" + shopURL,
			"ADMIN_TOKEN=admin",
		}
		if out, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", steps[step][1], err, out)
		}
	}
	d := deploy(t, stack.Settings{"API_TOKEN": "api", "ADMIN_TOKEN": "admin"})
	i := d.serve(stack.Settings{"DATABASE_URL": old})
	i.importCSV("sku,stock,on_sale\n\"mug, blue\",5,\nwithdrawn,1,no")
	inDump := i.paidOrder("ann", line{"mug, blue", 1})
	run(0, "")
	i.expect("200", i.advance("ship", inDump))
	i.paidOrder("bob", line{"mug, blue", 3})
	i.Stop()

	run(1, "")
	i = d.serve(stack.Settings{"DATABASE_URL": restored})
	equal(t, "available, with the later sale forgotten", i.available("mug, blue"), 4)
	i.expect("not_on_sale", i.buy("mug, blue"))
	i.expect("200", i.advance("ship", inDump))
	run(2, "")
	sheet := filepath.Join(dir, "count.csv")
	uncounted := stacktest.Must(os.ReadFile(sheet))(t)
	counted := regexp.MustCompile(`"mug, blue",\d+,`).ReplaceAll(uncounted, []byte("${0}1"))
	stacktest.Check(t, os.WriteFile(sheet, counted, 0o600))
	run(3, i.URL())
	i.expect("201", i.buy("mug, blue"))
	i.expect("sold_out", i.buy("mug, blue"))
	i.expect("not_on_sale", i.buy("withdrawn"))
	out, _ := runShop(t, stack.Settings{"DATABASE_URL": restored}, "audit")
	contains(t, out, "The ledger adds up")
}
