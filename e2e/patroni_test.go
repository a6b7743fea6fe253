package e2e_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// BenchmarkPatroni sells under every family of strategy, with default settings, through a planned switchover
// and then the loss of the primary's host. It fails if an acknowledged order is missing afterwards.
func BenchmarkPatroni(b *testing.B) {
	for b.Loop() {
		cluster := stacktest.Must(stacktest.Patroni(b.Context(), stacktest.New(b)))(b)
		find := func(role string) *stacktest.PatroniMember {
			return stacktest.Must(cluster.AwaitRole(b.Context(), role))(b)
		}
		primary := find("primary")
		const createSeller = `CREATE ROLE seller LOGIN PASSWORD 'seller'; GRANT CREATE ON DATABASE postgres TO seller`
		stacktest.Check(b, primary.Exec(b.Context(), createSeller))
		primaryURL, clusterURL := urlAsRole("seller", primary.URL()), urlAsRole("seller", cluster.URL())
		crowds := crowdsAt(serveFamilies(b, primaryURL, clusterURL, nil))

		// measure injects a fault. It reports the time until a server commits, and until every shop has sold again.
		measure := func(name string, fault func() error) {
			began := time.Now()
			stacktest.Check(b, fault())
			injected := time.Now()
			primary = find("primary")
			stacktest.Check(b, stack.Await(b.Context(), "a commit", func(ctx context.Context) error {
				// Patroni names a member the primary before it is promoted, so only a write shows that it is one.
				return primary.Exec(ctx, `DROP TABLE IF EXISTS probe; CREATE TABLE probe ()`)
			}))
			b.ReportMetric(time.Since(began).Seconds(), name+"-commits-s")
			for _, c := range crowds {
				c.awaitSale(injected)
			}
			b.ReportMetric(time.Since(began).Seconds(), name+"-sells-s")
		}
		standby := find("synchronous")
		measure("switchover", func() error { return primary.Switchover(b.Context(), standby) })

		find("asynchronous") // the old primary is back
		find("synchronous")
		awaitSales(crowds)
		lost := primary
		measure("failover", func() error { return lost.FreezeHost(b.Context()) })

		lost.Thaw()
		awaitSales(crowds)
		sold := 0
		for _, c := range crowds {
			c.shop.followFailover(primary.Postgres)
			c.stopAndAudit()
			sold += len(c.sold)
		}
		b.ReportMetric(float64(sold), "orders-checked")
	}
}

// urlAsRole returns the URL for a role whose password is its name.
func urlAsRole(role, databaseURL string) string {
	_, rest, _ := strings.Cut(databaseURL, "@")
	return "postgres://" + role + ":" + role + "@" + rest
}
