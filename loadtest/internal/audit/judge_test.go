package audit_test

import (
	"slices"
	"testing"
	"time"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/traffic"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func attempt(key string, second, status int, code, order string) traffic.Attempt {
	return traffic.Attempt{Key: key, Cart: []string{"p"}, Start: at(second), End: at(second + 1), Status: status, Code: code, OrderID: order}
}

// sound is a sale of three units. Buyer b never learnt of its order, and a fault ended before c came.
func sound() audit.Record {
	return audit.Record{
		Stocked: 3, Healthy: at(4),
		Attempts: []traffic.Attempt{
			attempt("a", 0, 201, "", "1"), attempt("b", 2, 504, "outcome_unknown", ""),
			attempt("c", 5, 201, "", "3"), attempt("d", 7, 409, "sold_out", ""),
		},
		Books: audit.Books{"p": {Stocked: 3, Orders: []audit.Order{
			{ID: "1", Customer: "a", Units: 1, Live: true},
			{ID: "2", Customer: "b", Units: 1, Live: true},
			{ID: "3", Customer: "c", Units: 1, Live: true},
		}}},
	}
}

func TestSoundRecordHolds(t *testing.T) {
	r := sound()
	r.Attempts = append(r.Attempts, attempt("b", 9, 503, "busy", "")) // says nothing of b's first attempt
	if f := audit.Judge(r); f.Verdict != audit.Held || f.Sold != 3 || f.Recovery != 2*time.Second {
		t.Fatalf("%+v", f)
	}
}

func TestEachRuleCanFail(t *testing.T) {
	for _, c := range []struct {
		name   string
		breaks audit.Promise
		damage func(*audit.Record)
	}{
		{"one order too many", audit.NoOversell, func(r *audit.Record) {
			r.Attempts[3] = attempt("d", 7, 201, "", "4")
			r.Books["p"].Orders = append(r.Books["p"].Orders, audit.Order{ID: "4", Customer: "d", Units: 1, Live: true})
		}},
		{"a decrement too many", audit.NoOversell, func(r *audit.Record) { r.Books["p"].Decremented = 1 }},
		{"too many told yes, without books", audit.NoOversell, func(r *audit.Record) {
			r.Books, r.Attempts[1], r.Attempts[3] = nil, attempt("b", 2, 201, "", "2"), attempt("d", 7, 201, "", "4")
		}},
		{"a lost update", audit.BooksAddUp, func(r *audit.Record) { r.Books["p"].Available, r.Books["p"].Movement = 1, 1 }},
		{"stock from nowhere", audit.BooksAddUp, func(r *audit.Record) { r.Books["p"].Stocked, r.Books["p"].Available, r.Books["p"].Movement = 4, 1, 1 }},
		{"a missing movement", audit.BooksAddUp, func(r *audit.Record) { r.Books["p"].Movement = 1 }},
		{"an acknowledged order is lost", audit.TrueAnswers, func(r *audit.Record) { r.Books["p"].Orders = r.Books["p"].Orders[1:] }},
		{"told of another order", audit.TrueAnswers, func(r *audit.Record) { r.Attempts[0].OrderID = "9" }},
		{"an order closed before its time", audit.TrueAnswers, func(r *audit.Record) { r.Books["p"].Orders[0].ClosedEarly = true }},
		{"two buyers share an order", audit.TrueAnswers, func(r *audit.Record) { r.Books, r.Attempts[0].OrderID = nil, "3" }},
		{"two orders for one key", audit.TrueAnswers, func(r *audit.Record) {
			r.Books["p"].Orders = append(r.Books["p"].Orders, audit.Order{ID: "4", Customer: "b", Units: 1})
		}},
		{"an order that nobody asked for", audit.TrueAnswers, func(r *audit.Record) { r.Books["p"].Orders[1].Customer = "z" }},
		{"a 503 that had an effect", audit.TrueAnswers, func(r *audit.Record) { r.Attempts[1] = attempt("b", 2, 503, "busy", "") }},
		{"a retry refused though the first landed", audit.TrueAnswers, func(r *audit.Record) {
			r.Attempts = append(r.Attempts, attempt("b", 9, 409, "sold_out", ""))
		}},
		{"sold out too early", audit.NoUndersell, func(r *audit.Record) { r.Attempts[3] = attempt("d", 3, 409, "sold_out", "") }},
		{"no sale after the fault", audit.Recovers, func(r *audit.Record) { r.Healthy = at(7) }},
		{"an instance stays stuck", audit.Recovers, func(r *audit.Record) { r.Stuck = []string{"A still answers 503"} }},
	} {
		r := sound()
		c.damage(&r)
		f := audit.Judge(r)
		if f.Verdict != audit.Violated || !slices.ContainsFunc(f.Violations, func(v audit.Violation) bool { return v.Promise == c.breaks }) {
			t.Errorf("%s does not break %q: %+v", c.name, c.breaks, f)
		}
	}
}

func TestRunThatProvesNothingIsInconclusive(t *testing.T) {
	missed := sound()
	missed.Doubt = "the fault did not land"
	unsold := audit.Record{Stocked: 1, Attempts: []traffic.Attempt{attempt("a", 0, 503, "busy", "")}}
	unsettled := sound()
	unsettled.Books = nil
	for _, r := range []audit.Record{missed, unsold, unsettled} {
		if f := audit.Judge(r); f.Verdict != audit.Inconclusive || f.Doubt == "" {
			t.Errorf("%+v", f)
		}
	}
}
