package dashboard

import (
	"cmp"
	"net/http"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// A tally is what a sale's buyers have been told so far. At the end, the ledger replaces Sold and Oversold.
type tally struct {
	// Answered counts the buyers who have had an answer. A buyer who retries is counted once.
	Answered int   `json:"answered"`
	Sold     int64 `json:"sold"`
	Oversold int64 `json:"oversold"`
	// SoldOut says that no further order can be granted.
	SoldOut bool `json:"sold_out"`
	// Failed counts the buyers who got neither an order nor "sold out", by the code of their last answer.
	Failed map[string]int `json:"failed"`

	granted   int
	*counting `json:"-"`
}

// counting is the state that a tally needs only while the sale runs.
type counting struct {
	stock int64
	shape workload.Shape
	// seen is how many attempts have been counted.
	seen   int
	soldOf map[string]int64
	// emptied is how many products have sold all their stock.
	emptied int
	// failures has the last code of each buyer who has failed so far, by idempotency key.
	failures map[string]string
}

// noAnswer is the code for a failure that has no error code from the service.
const noAnswer = "no_answer"

func newTally(stock int64, shape workload.Shape) tally {
	return tally{
		Failed:   map[string]int{},
		counting: &counting{stock: stock, shape: shape, soldOf: map[string]int64{}, failures: map[string]string{}},
	}
}

// count takes all the attempts so far, and adds the new attempts to the tally.
func (t *tally) count(attempts []traffic.Attempt) {
	for _, a := range attempts[t.seen:] {
		if code, again := t.failures[a.Key]; again {
			t.Failed[code]--
			delete(t.failures, a.Key)
		} else {
			t.Answered++
		}
		switch a.Status {
		case http.StatusCreated:
			t.grant(a.Cart)
		case http.StatusConflict:
		default:
			code := cmp.Or(a.Code, noAnswer)
			t.failures[a.Key] = code
			t.Failed[code]++
		}
	}
	t.seen = len(attempts)
}

func (t *tally) grant(cart []string) {
	t.granted++
	for _, sku := range cart {
		t.Sold++
		t.soldOf[sku]++
		if t.soldOf[sku] == t.stock {
			t.emptied++
		} else if t.soldOf[sku] > t.stock {
			t.Oversold++
		}
	}
	t.SoldOut = t.emptied == t.shape.Products || t.shape.AlwaysHot && int64(t.granted) >= t.stock
}
