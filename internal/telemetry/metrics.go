// Package telemetry has an instance's metrics, its logger and its trace of critical sections.
package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are the metrics of one instance. No label carries a user's text, so the number of series is fixed.
type Metrics struct {
	Registry *prometheus.Registry

	Requests                     *prometheus.CounterVec
	RequestSeconds               *prometheus.HistogramVec
	LockWait, LockHold           prometheus.Histogram
	BatchSize                    prometheus.Histogram
	RefusedClaims, RefusedWrites prometheus.Counter
	TokenResets, Fallbacks       prometheus.Counter
	Conflicts, LostLeases        prometheus.Counter
	EndedSessions, Expired       prometheus.Counter
	Leader, Ready                prometheus.Gauge
}

// NewMetrics registers the metrics that every instance has. The strategy becomes a label of shop_info.
func NewMetrics(strategy string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)

	factory := promauto.With(prometheus.WrapRegistererWithPrefix("shop_", registry))
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	seconds := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16)}
	}

	factory.NewGauge(prometheus.GaugeOpts{
		Name:        "info",
		Help:        "The strategy in use.",
		ConstLabels: prometheus.Labels{"strategy": strategy},
	}).Set(1)
	refusals := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "fence_refusals_total",
		Help: "Claims and writes that the fencing check refused.",
	}, []string{"stage"})

	return &Metrics{
		Registry: registry,

		Requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "requests_total",
			Help: "Requests by route and outcome: ok, replayed, abandoned or an error code.",
		}, []string{"route", "outcome"}),
		RequestSeconds: factory.NewHistogramVec(
			seconds("request_seconds", "Time to answer, by route."), []string{"route"}),

		LockWait: factory.NewHistogram(
			seconds("lock_wait_seconds", "Time that a batch took to lock and read its rows.")),
		LockHold: factory.NewHistogram(
			seconds("lock_hold_seconds", "Time from the end of a batch's read to the release of its locks.")),
		BatchSize: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "batch_size",
			Help:    "Requests answered by one batch.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 11),
		}),

		RefusedClaims: refusals.WithLabelValues("claim"),
		RefusedWrites: refusals.WithLabelValues("write"),
		TokenResets: counter("token_resets_total",
			"Claims that stored a lower fencing token because the tokens had started again or changed lock server."),
		Fallbacks: counter("fence_fallbacks_total",
			"Critical sections run as one transaction, after repeated refusals by the fencing check."),
		Conflicts: counter("write_conflicts_total",
			"Batches retried because another write changed a row or used an idempotency key first."),
		LostLeases: counter("lost_leases_total", "Leases that ended before their release."),
		EndedSessions: counter("ended_sessions_total",
			"Stalled database sessions of this service that this instance ended."),
		Expired: counter("expired_orders_total", "Orders that this instance expired."),

		Leader: gauge("leader", "1 while this instance is the one that expires orders."),
		Ready: gauge("ready",
			"1 while the servers that a sale needs pass the checks of /readyz, and the instance is not stopping."),
	}
}

// InitRequestCounters exports a route's counters before their first request. Prometheus sees no increase in a
// counter that first appears at 1, so an alert would miss the first failures.
func (m *Metrics) InitRequestCounters(route string, outcomes []string) {
	for _, outcome := range outcomes {
		m.Requests.WithLabelValues(route, outcome)
	}
}

// RegisterSettingGauges exports the settings that a load test needs to know.
func (m *Metrics) RegisterSettingGauges(fencing bool, batchMax int, reservationMax time.Duration) {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(m.Registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	gauge("shop_reservation_max_seconds", "The setting RESERVATION_MAX.").Set(reservationMax.Seconds())
	gauge("shop_batch_max", "The setting BATCH_MAX.").Set(float64(batchMax))

	fencingGauge := gauge("shop_fencing", "1 unless FENCING is false.")
	if fencing {
		fencingGauge.Set(1)
	}
}

// RegisterWaitingGauge adds the gauge of queued requests.
func (m *Metrics) RegisterWaitingGauge(waiting func() int) {
	promauto.With(m.Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "shop_waiting_requests",
		Help: "Requests in the queues. QUEUE_MAX bounds those from clients that wait for a batch.",
	}, func() float64 { return float64(waiting()) })
}
