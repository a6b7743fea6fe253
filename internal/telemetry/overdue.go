package telemetry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"

	"shop/internal/clock"
)

const (
	overdueInterval = time.Second
	overdueTimeout  = 5 * time.Second
	// overdueMax is the most reservations that the query counts, which limits its cost when expiry is far behind.
	overdueMax = 100_000
)

var (
	overdueCount = prometheus.NewDesc("shop_overdue_reservations",
		"Reservations past their expiry whose units are not yet back on sale, up to 100,000. "+
			"The same on every instance.", nil, nil)
	overdueAge = prometheus.NewDesc("shop_oldest_overdue_seconds",
		"How long ago the oldest overdue reservation should have expired; 0 if there is none.", nil, nil)
)

// A Database runs queries on the database that has the orders.
type Database interface {
	Send(context.Context, *pgx.Batch) error
}

// An OverdueCollector exports gauges of the reservations that should have expired.
//
// Every instance queries the database itself, since the answer matters most when no instance is the leader.
// The query runs in the background, so a scrape costs the database nothing, and is answered during an outage.
type OverdueCollector struct {
	db           Database
	latest       atomic.Pointer[overdueReading] // nil if the last reading failed
	firstReading sync.WaitGroup                 // done after the first reading
}

type overdueReading struct{ count, oldestSeconds float64 }

// RegisterOverdueGauges adds the gauges of overdue reservations. The caller must run Watch.
func (m *Metrics) RegisterOverdueGauges(db Database) *OverdueCollector {
	o := &OverdueCollector{db: db}
	o.firstReading.Add(1)
	m.Registry.MustRegister(o)
	return o
}

// Watch updates the gauges every second until ctx is done.
func (o *OverdueCollector) Watch(ctx context.Context) {
	o.latest.Store(o.read(ctx))
	o.firstReading.Done()
	for clock.Sleep(ctx, overdueInterval) {
		o.latest.Store(o.read(ctx))
	}
}

// overdueSQL reads only the overdue end of the index orders_due.
const overdueSQL = `
		SELECT count(*)::float8, coalesce(extract(epoch FROM statement_timestamp() - min(expires_at)), 0)::float8
		FROM (SELECT expires_at FROM orders
		      WHERE status = 'reserved' AND expires_at <= statement_timestamp()
		      ORDER BY expires_at LIMIT $1) AS overdue`

// read returns nil if the query fails. /readyz and the log already report a failing database.
func (o *OverdueCollector) read(ctx context.Context) *overdueReading {
	ctx, cancel := context.WithTimeout(ctx, overdueTimeout)
	defer cancel()

	var reading overdueReading
	var batch pgx.Batch
	batch.Queue(overdueSQL, overdueMax).QueryRow(func(row pgx.Row) error {
		return row.Scan(&reading.count, &reading.oldestSeconds)
	})
	if err := o.db.Send(ctx, &batch); err != nil {
		return nil
	}
	return &reading
}

// Describe implements prometheus.Collector.
func (*OverdueCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- overdueCount
	descriptions <- overdueAge
}

// Collect implements prometheus.Collector.
// After a failed reading the gauges are absent, since an outdated 0 would hide overdue reservations. Collect blocks
// until Watch has made its first reading.
func (o *OverdueCollector) Collect(metrics chan<- prometheus.Metric) {
	o.firstReading.Wait()
	if r := o.latest.Load(); r != nil {
		metrics <- prometheus.MustNewConstMetric(overdueCount, prometheus.GaugeValue, r.count)
		metrics <- prometheus.MustNewConstMetric(overdueAge, prometheus.GaugeValue, r.oldestSeconds)
	}
}
