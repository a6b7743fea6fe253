package dashboard

import (
	"cmp"
	"net/http"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// A tally counts the responses that a sale's buyers have received so far. When the sale finishes, Sold and Oversold are
// replaced with the figures from the ledger.
type tally struct {
	// Answered counts the buyers whose request has ended, with or without a response. A buyer who retries is counted
	// once.
	Answered int   `json:"answered"`
	Sold     int64 `json:"sold"`
	Oversold int64 `json:"oversold"`
	// SoldOut is true if no further order can be granted.
	SoldOut bool `json:"sold_out"`
	// Failed counts the buyers who got neither an order nor "sold out", by the code of their last answer.
	Failed map[string]int `json:"failed"`

	// granted is the number of orders that were granted.
	granted        int
	*tallyProgress `json:"-"`
}

// A tallyProgress is the state that a tally needs only while the sale runs.
type tallyProgress struct {
	// stock is the initial stock of each product.
	stock int64
	shape workload.Shape
	// countedAttempts is how many attempts have been counted.
	countedAttempts int
	soldBySKU       map[string]int64
	// soldOutProducts is how many products have sold all their stock.
	soldOutProducts int
	// failures has the error code of each buyer whose latest attempt failed, by idempotency key.
	failures map[string]string
}

// noAnswer is the code for a failure that has no error code from the service.
const noAnswer = "no_answer"

func newTally(stock int64, shape workload.Shape) tally {
	return tally{
		Failed: map[string]int{},
		tallyProgress: &tallyProgress{
			stock:     stock,
			shape:     shape,
			soldBySKU: map[string]int64{},
			failures:  map[string]string{},
		},
	}
}

// addNewAttempts takes all the attempts so far, and adds those that the tally has not yet counted.
func (t *tally) addNewAttempts(attempts []traffic.Attempt) {
	for _, a := range attempts[t.countedAttempts:] {
		if code, isRetry := t.failures[a.IdempotencyKey]; isRetry {
			t.Failed[code]--
			delete(t.failures, a.IdempotencyKey)
		} else {
			t.Answered++
		}
		switch a.Status {
		case http.StatusCreated:
			t.addOrder(a.Cart)
		case http.StatusConflict:
			// "Sold out" is a proper answer, and not a failure.
		default:
			code := cmp.Or(a.Code, noAnswer)
			t.failures[a.IdempotencyKey] = code
			t.Failed[code]++
		}
	}
	t.countedAttempts = len(attempts)
}

func (t *tally) addOrder(cart []string) {
	t.granted++
	for _, sku := range cart {
		t.Sold++
		t.soldBySKU[sku]++
		if t.soldBySKU[sku] == t.stock {
			t.soldOutProducts++
		} else if t.soldBySKU[sku] > t.stock {
			t.Oversold++
		}
	}
	// If every cart includes the hot product, no order can be granted once that product has sold out.
	isHotProductSoldOut := t.shape.AlwaysHot && int64(t.granted) >= t.stock
	t.SoldOut = t.soldOutProducts == t.shape.Products || isHotProductSoldOut
}
