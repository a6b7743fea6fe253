package check_test

import (
	"testing"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/traffic"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func attempt(buyer string, second, status int, code, order string) traffic.Attempt {
	return traffic.Attempt{
		IdempotencyKey: buyer,
		Cart:           []string{"p"},
		Start:          at(second),
		End:            at(second + 1),
		Status:         status,
		Code:           code,
		OrderID:        order,
	}
}

// validRecord returns a correct sale of three units. Buyer b's order was stored, but b got a 504. A fault ended before
// buyer c arrived.
func validRecord() check.Record {
	return check.Record{
		Stocked: 3, Fault: check.Fault{Ended: at(4)},
		Attempts: []traffic.Attempt{
			attempt("a", 0, 201, "", "1"), attempt("b", 2, 504, "outcome_unknown", ""),
			attempt("c", 5, 201, "", "3"), attempt("d", 7, 409, "sold_out", ""),
		},
		Ledgers: check.Ledgers{"p": {Stocked: 3, Orders: []check.OrderLine{
			{ID: "1", Customer: "a", Units: 1, Live: true},
			{ID: "2", Customer: "b", Units: 1, Live: true},
			{ID: "3", Customer: "c", Units: 1, Live: true},
		}}},
	}
}

func TestValidRecordPasses(t *testing.T) {
	r := validRecord()
	r.Attempts = append(r.Attempts, attempt("b", 9, 503, "busy", "")) // This does not resolve b's first attempt.
	f := check.Examine(r)
	if f.Verdict != check.Passed || f.Sold != 3 || f.Recovery != 2*time.Second {
		t.Fatalf("%+v", f)
	}
}

func TestEachRuleCanFail(t *testing.T) {
	for _, c := range []struct {
		name   string
		breaks check.Invariant
		damage func(*check.Record)
	}{
		{"one order too many", check.NoOversell, func(r *check.Record) {
			r.Attempts[3] = attempt("d", 7, 201, "", "4")
			extra := check.OrderLine{ID: "4", Customer: "d", Units: 1, Live: true}
			r.Ledgers["p"].Orders = append(r.Ledgers["p"].Orders, extra)
		}},
		{"a decrement too many", check.NoOversell, func(r *check.Record) { r.Ledgers["p"].Decremented = 1 }},
		{"too many told yes, without a ledger", check.NoOversell, func(r *check.Record) {
			r.Ledgers = nil
			r.Attempts[1] = attempt("b", 2, 201, "", "2")
			r.Attempts[3] = attempt("d", 7, 201, "", "4")
		}},
		{"a lost update", check.LedgerAddsUp, func(r *check.Record) {
			r.Ledgers["p"].Available, r.Ledgers["p"].MovementSum = 1, 1
		}},
		{"stock from nowhere", check.LedgerAddsUp, func(r *check.Record) {
			r.Ledgers["p"].Stocked, r.Ledgers["p"].Available, r.Ledgers["p"].MovementSum = 4, 1, 1
		}},
		{"a missing movement", check.LedgerAddsUp, func(r *check.Record) { r.Ledgers["p"].MovementSum = 1 }},
		{"an acknowledged order is lost", check.TrueAnswers, func(r *check.Record) {
			r.Ledgers["p"].Orders = r.Ledgers["p"].Orders[1:]
		}},
		{"told of another order", check.TrueAnswers, func(r *check.Record) { r.Attempts[0].OrderID = "9" }},
		{"an order closed before its time", check.TrueAnswers, func(r *check.Record) {
			r.Ledgers["p"].Orders[0].ClosedEarly = true
		}},
		{"two buyers share an order", check.TrueAnswers, func(r *check.Record) {
			r.Ledgers = nil
			r.Attempts[0].OrderID = "3"
		}},
		{"two orders for one idempotency key", check.TrueAnswers, func(r *check.Record) {
			r.Ledgers["p"].Orders = append(r.Ledgers["p"].Orders, check.OrderLine{ID: "4", Customer: "b", Units: 1})
		}},
		{"an order that nobody asked for", check.TrueAnswers, func(r *check.Record) {
			r.Ledgers["p"].Orders[1].Customer = "z"
		}},
		{"a 503 that had an effect", check.TrueAnswers, func(r *check.Record) {
			r.Attempts[1] = attempt("b", 2, 503, "busy", "")
		}},
		{"a retry refused though the first attempt took effect", check.TrueAnswers, func(r *check.Record) {
			r.Attempts = append(r.Attempts, attempt("b", 9, 409, "sold_out", ""))
		}},
		{"sold out too early", check.NoUndersell, func(r *check.Record) {
			r.Attempts[3] = attempt("d", 3, 409, "sold_out", "")
		}},
		{"no sale after the fault", check.Recovers, func(r *check.Record) { r.Ended = at(7) }},
		{"an instance stays stuck", check.Recovers, func(r *check.Record) {
			r.StuckInstances = []string{"A still answers 503"}
		}},
	} {
		r := validRecord()
		c.damage(&r)
		f := check.Examine(r)
		if f.Verdict != check.Failed || !f.Broke(c.breaks) {
			t.Errorf("%s does not break %q: %+v", c.name, c.breaks, f)
		}
	}
}

func TestRunThatProvesNothingIsInconclusive(t *testing.T) {
	missed := validRecord()
	missed.WhyInconclusive = "the fault did not take effect"
	unsold := check.Record{Stocked: 1, Attempts: []traffic.Attempt{attempt("a", 0, 503, "busy", "")}}
	unsettled := validRecord()
	unsettled.Ledgers = nil
	for _, r := range []check.Record{missed, unsold, unsettled} {
		f := check.Examine(r)
		if f.Verdict != check.Inconclusive || f.WhyInconclusive == "" {
			t.Errorf("%+v", f)
		}
	}
}
