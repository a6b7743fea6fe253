package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestAuditFlagsSelectProducts(t *testing.T) {
	i := serveOne(t, nil)
	skus := []string{"good", "red,'large'", "damaged"}
	for _, sku := range skus {
		i.create(sku, 5)
		i.expect("201", i.buy(sku))
	}
	i.exec(`UPDATE products SET available = 5 WHERE sku = 'damaged'`)
	for _, c := range []struct {
		flags  []string
		code   int
		listed []string
		says   string
	}{
		{nil, 1, skus, "1 of 3 products"},
		{[]string{"--wrong"}, 1, skus[2:], "1 of 3 products"},
		{[]string{"--sku", " good ", "--sku", skus[1], "--sku=good"}, 0, skus[:2], "Products checked: 2."},
		{[]string{"--sku", "good", "--wrong"}, 0, nil, "Products checked: 1."},
		{[]string{"--sku", "good", "--sku", "Good"}, 2, skus[:1], `no such product: ["Good"]`},
		{[]string{"--sku", "damaged", "--sku", "gone"}, 1, skus[2:], `no such product: ["gone"]`},
		{[]string{"--sku", ""}, 2, nil, "no such product"},
	} {
		args := append([]string{"audit"}, c.flags...)
		out, code := runShop(t, stack.Settings{"DATABASE_URL": i.schema.URL}, args...)
		listed := slices.DeleteFunc(slices.Clone(skus), func(sku string) bool {
			return !strings.Contains(out, fmt.Sprintf(" %q\n", sku))
		})
		if code != c.code || !slices.Equal(listed, c.listed) || !strings.Contains(out, c.says) {
			t.Errorf("%q: exit %d\n%s", c.flags, code, out)
		}
	}
}

func TestAuditAlignsItsColumnsToTheListedProducts(t *testing.T) {
	i := serveOne(t, nil)
	i.create("a", 5)
	i.create("größe", 123456789012)
	i.exec(`UPDATE movements SET change = 4, kind = 'decrement' WHERE sku = 'a'`)
	env := stack.Settings{"DATABASE_URL": i.schema.URL}
	all, _ := runShop(t, env, "audit")
	contains(t, all, `stocked       available     reserved  confirmed  decremented  shipped  ledger  sku
5             5             0         0          -4           0        WRONG   "a"
123456789012  123456789012  0         0          0            0        ok      "größe"
"a": stocked is 5, but `)
	wrong, _ := runShop(t, env, "audit", "--wrong")
	contains(t, wrong, `stocked  available  reserved  confirmed  decremented  shipped  ledger  sku
5        5          0         0          -4           0        WRONG   "a"
"a": stocked is 5, but `)
}

// The first row is printed while the rest are still in the database, and so they are not all in memory.
func TestAuditReadsProductsAsItPrintsThem(t *testing.T) {
	t.Parallel()
	d := deployWithNamedSessions(t)
	d.migrate()
	// The rows take 64 MB, which is more than the buffers of a connection and a pipe have room for.
	d.exec(`INSERT INTO products (sku, name, stocked, available)
		SELECT repeat('x', 20000) || n, '', 0, 0 FROM generate_series(1, 3200) n`)
	cmd := shopCommand(t, stack.Settings{"DATABASE_URL": d.schema.URL}, "audit")
	out := stacktest.Must(cmd.StdoutPipe())(t)
	stacktest.Check(t, cmd.Start())
	defer func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }()
	stacktest.Must(out.Read(make([]byte, 1)))(t)
	stacktest.Eventually(t, "PostgreSQL waits to send more rows", func() bool {
		return d.count(`SELECT count(*) FROM pg_stat_activity
			WHERE application_name = 'shop ' || current_schema() AND wait_event = 'ClientWrite'`) == 1
	})
}
