package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// This file follows "Behind a checkout" in docs/3-operate/2-production.md, step by step.

// A payment is what the checkout stores before it sends the customer to pay.
type payment struct {
	id, orderID string
	lines       []line
	// refunded is the checkout's record that it has refunded the payment. refunds counts the refunds that were paid.
	refunded atomic.Bool
	refunds  atomic.Int64
	// needsAPerson says that the handler could not settle the payment.
	needsAPerson atomic.Bool
}

func (p *payment) idempotencyKey() string { return "pay-" + p.id }

// closeWasUsed closes an idempotency key, and reports whether a request had already used it.
func (i *instance) closeWasUsed(idempotencyKey string) bool {
	return strings.Contains(i.closeIdempotencyKey(idempotencyKey).body, `"used":true`)
}

// onPaid handles the payment provider's webhook for a payment.
func (i *instance) onPaid(p *payment) {
	body := `{"revive":true,"items":` + toJSON(p.lines) + `}`
	a := i.onOrder(p.orderID, "confirm", body, idempotencyHeader(p.idempotencyKey())...)
	switch a.status {
	case 200: // the order is confirmed
	case 409, 422:
		if i.closeWasUsed(p.idempotencyKey()) {
			return
		}
		if p.refunded.CompareAndSwap(false, true) {
			p.refunds.Add(1)
		}
	default:
		p.needsAPerson.Store(true)
	}
}

// onRefunded handles the payment provider's webhook for a refund.
func (i *instance) onRefunded(p *payment) {
	if i.closeWasUsed(p.idempotencyKey()) {
		i.onOrder(p.orderID, "cancel", `{"if_status":"confirmed"}`, idempotencyHeader("refund-"+p.id)...)
	}
}

func TestCheckoutRecipeSurvivesWebhooksThatComeTwiceAndOutOfOrder(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	instances := []*instance{d.serve(nil), d.serve(nil)}
	i := instances[0]

	// A story is one test case. It prepares an order, and says how the order and its first payment must end.
	type story struct {
		prepare        func(sku string, p *payment) (more []*payment)
		refundedByHand bool
		want           string
	}
	stories := map[string]story{
		"paid": {want: "confirmed 1, 0 refunds"},
		"paid late": {want: "confirmed 1, 0 refunds", prepare: func(_ string, p *payment) []*payment {
			i.exec(`UPDATE orders SET expires_at = created_at WHERE id = '` + p.orderID + `'`)
			return nil
		}},
		"paid late and sold out": {want: "unsold, 1 refunds", prepare: func(sku string, p *payment) []*payment {
			i.exec(`UPDATE orders SET expires_at = created_at WHERE id = '` + p.orderID + `'`)
			i.expect("order_closed", i.advance("confirm", p.orderID))
			i.expect("201", i.order("", "rival", line{sku, 5}))
			return nil
		}},
		"cart changed": {want: "unsold, 1 refunds", prepare: func(sku string, p *payment) []*payment {
			i.expect("200", i.amend(p.orderID, line{sku, 5}))
			return nil
		}},
		"cart paid again": {want: "confirmed 5, 1 refunds", prepare: func(sku string, p *payment) []*payment {
			i.expect("200", i.amend(p.orderID, line{sku, 5}))
			return []*payment{{id: p.id + "-again", orderID: p.orderID, lines: []line{{sku, 5}}}}
		}},
		"reference used again": {want: "confirmed 1, 0 refunds", prepare: func(sku string, _ *payment) []*payment {
			body := `{"customer_id":"c","reference":` + toJSON(sku) + `,"items":[` + toJSON(line{sku, 3}) + `]}`
			i.expect("201", i.call("POST", "/v1/orders", body))
			return nil
		}},
		"returned before the repeat": {
			want: "confirmed 0, 0 refunds",
			prepare: func(sku string, p *payment) []*payment {
				i.onPaid(p)
				i.expect("200", i.returnUnits(p.orderID, "return-"+p.id, line{sku, 1}, ""))
				return nil
			},
		},
		"refunded by hand": {want: "unsold, 1 refunds", refundedByHand: true},
	}

	random := rand.New(rand.NewPCG(1, 1))
	for name, s := range stories {
		for round := range 4 {
			sku := fmt.Sprint(name, " ", round)
			i.create(sku, 5)
			body := `{"customer_id":"c","reference":` + toJSON(sku) + `,"items":[` + toJSON(line{sku, 1}) + `]}`
			first := &payment{id: sku, lines: []line{{sku, 1}}}
			first.orderID = i.expect("201", i.call("POST", "/v1/orders", body)).ID
			payments := []*payment{first}
			if s.prepare != nil {
				payments = append(payments, s.prepare(sku, first)...)
			}

			var webhooks []func(*instance)
			for _, p := range payments {
				webhooks = append(webhooks, func(i *instance) { i.onPaid(p) })
			}
			if s.refundedByHand {
				first.refunded.Store(true)
				first.refunds.Add(1)
				webhooks = append(webhooks, func(i *instance) { i.onRefunded(first) })
			}
			deliver(random, instances, webhooks, round%2 == 0)
			if first.refunded.Load() { // the checkout's own refund has a webhook too
				deliver(random, instances, append(webhooks, func(i *instance) { i.onRefunded(first) }), round%2 == 0)
			}

			sold := "unsold"
			o := i.call("GET", "/v1/orders/"+first.orderID, "")
			if o.orderStatus() == "confirmed" {
				sold = fmt.Sprint("confirmed ", o.Items[0].Quantity)
			}
			equal(t, sku, fmt.Sprintf("%s, %d refunds", sold, first.refunds.Load()), s.want)
			equal(t, sku+" needs a person", first.needsAPerson.Load(), false)
		}
	}
	// In each of the 4 rounds, "cart paid again" leaves 5 units confirmed, and three other stories leave 1 each.
	equal(t, "units confirmed", d.count(`SELECT sum(confirmed)::bigint FROM products`), 4*(1+1+5+1))
	d.audit()
}

func TestCheckoutRecipeDoesNotRefundAnOrderThatWasDeliveredAndPruned(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.create("cap", 1)
	p := &payment{id: "1", orderID: i.expect("201", i.buy("cap")).ID, lines: []line{{"cap", 1}}}
	i.onPaid(p)
	i.expect("200", i.advance("ship", p.orderID))
	contains(t, i.prune(time.Now(), "--yes"), "orders: 1")

	i.onPaid(p)
	equal(t, "refunds", p.refunds.Load(), 0)
	equal(t, "it needs a person", p.needsAPerson.Load(), true)
}

// deliver sends each webhook twice, in a random order, and either all at once or one after another.
func deliver(random *rand.Rand, instances []*instance, webhooks []func(*instance), together bool) {
	var running sync.WaitGroup
	for n, index := range random.Perm(2 * len(webhooks)) {
		running.Go(func() { webhooks[index/2](instances[n%len(instances)]) })
		if !together {
			running.Wait()
		}
	}
	running.Wait()
}
