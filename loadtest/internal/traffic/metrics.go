package traffic

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Metrics are an instance's Prometheus samples, indexed by the metric's name with its labels.
type Metrics map[string]float64

// Sum adds up the samples of one name.
func (m Metrics) Sum(name string) (total float64) {
	for sample, value := range m {
		if sample == name || strings.HasPrefix(sample, name+"{") {
			total += value
		}
	}
	return total
}

// Strategy is the instance's LOCK_STRATEGY.
func (m Metrics) Strategy() string {
	for sample := range m {
		if name, ok := strings.CutPrefix(sample, `shop_info{strategy="`); ok {
			return strings.TrimSuffix(name, `"}`)
		}
	}
	return "unknown"
}

// ReservationMax is the instance's RESERVATION_MAX, or 0 if the metrics do not include it.
func (m Metrics) ReservationMax() time.Duration {
	const longest = 1000 * time.Hour // This cap keeps a huge setting from overflowing the conversion to a Duration.
	return time.Duration(min(m.Sum("shop_reservation_max_seconds"), longest.Seconds()) * float64(time.Second))
}

// Metrics reads /metrics.
func (c *Client) Metrics(ctx context.Context, base string) (Metrics, error) {
	body, err := c.doExpecting(ctx, http.StatusOK, http.MethodGet, base+"/metrics", "", nil)
	metrics := Metrics{}
	for line := range strings.Lines(string(body)) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			metrics[line[:space]], _ = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		}
	}
	return metrics, err
}

// Counters are the instances' counts of refused writes, lost leases and similar events, summed over instances.
type Counters struct {
	// Fenced counts the claims and writes that PostgreSQL refused, and RefusedWrites only the writes.
	Fenced        int64 `json:"fenced"`
	RefusedWrites int64 `json:"refused_writes,omitempty"`
	TokenResets   int64 `json:"token_resets"`
	Fallbacks     int64 `json:"fallbacks"`
	LostLeases    int64 `json:"lost_leases"`
	// Conflicts counts the batches that were retried because their write conflicted with another, as happens under a
	// strategy with no lock.
	Conflicts int64 `json:"conflicts,omitempty"`
	// EndedSessions counts the stalled database sessions that an instance ended.
	EndedSessions int64 `json:"-"`
	// Expired counts the expired orders of all products, including those outside the sale.
	Expired int64 `json:"-"`
}

// Add adds one instance's metrics to the counters if sign is 1, and subtracts them if sign is -1.
func (c *Counters) Add(m Metrics, sign int64) {
	c.Fenced += sign * int64(m.Sum("shop_fence_refusals_total"))
	c.RefusedWrites += sign * int64(m[`shop_fence_refusals_total{stage="write"}`])
	c.TokenResets += sign * int64(m.Sum("shop_token_resets_total"))
	c.Fallbacks += sign * int64(m.Sum("shop_fence_fallbacks_total"))
	c.Conflicts += sign * int64(m.Sum("shop_write_conflicts_total"))
	c.Expired += sign * int64(m.Sum("shop_expired_orders_total"))
	c.LostLeases += sign * int64(m.Sum("shop_lost_leases_total"))
	c.EndedSessions += sign * int64(m.Sum("shop_ended_sessions_total"))
}

// FencingActed reports whether there was a refusal by the fencing check, a token reset or a fallback.
func (c Counters) FencingActed() bool { return c.Fenced+c.TokenResets+c.Fallbacks > 0 }
