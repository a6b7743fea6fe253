package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// This file checks each response against the model, for the invariants "answers are true" and "no undersell".

func (j *judge) checkAnswer(c Call) {
	reason := j.whyWrongAnswer(c)
	if reason != "" {
		told := cmp.Or(c.Answer.Code, string(c.Answer.OrderStatus), "yes")
		j.Violate(check.TrueAnswers, "%s was told %d %s, but %s", c, c.Status, told, reason)
	}
	if c.Answer.Code == "sold_out" && !j.namesUnknownOrder(c) {
		j.checkSoldOut(c)
	}
}

func (j *judge) namesUnknownOrder(c Call) bool { return c.OrderID != "" && j.orders[c.OrderID] == nil }

// Each function whose name begins with "whyWrong" returns the reason why a response is wrong, or "" if it is right.

func (j *judge) whyWrongAnswer(c Call) string {
	switch {
	case !c.isDecided():
		return ""
	case j.namesUnknownOrder(c):
		return "the feed has no such order"
	case c.Op == CloseIdempotencyKey && c.Granted():
		return j.whyWrongClosing(c)
	case c.Granted():
		return cmp.Or(j.whyWrongGrant(c), j.whyWrongOrder(c), j.whyWrongStockLevel(c))
	default:
		return cmp.Or(j.whyWrongRepeat(c), j.whyWrongRefusal(c))
	}
}

// whyWrongClosing checks the response to the closing of an idempotency key.
func (j *judge) whyWrongClosing(c Call) string {
	switch effect := j.effects[c.IdempotencyKey]; {
	case !c.Answer.Used && effect != nil:
		return "its idempotency key was reported as unused, and took effect in " + effect.String()
	case c.Answer.Used && (effect == nil || effect.At.After(c.End)):
		return "its idempotency key was reported as used, and had no effect by then"
	case c.Answer.Used && c.Answer.UsedFor != effect.OrderID:
		return "the answer names a different order from the one in " + effect.String()
	}
	return ""
}

// whyWrongGrant checks that a granted call took effect, and that the response is about the right order.
func (j *judge) whyWrongGrant(c Call) string {
	effect := j.effects[c.IdempotencyKey]
	switch {
	case c.IdempotencyKey != "" && (effect == nil || effect.At.After(c.End)):
		return "its idempotency key had not taken effect"
	case c.IdempotencyKey != "" && effect.OrderID != c.Answer.ID, c.OrderID != "" && c.OrderID != c.Answer.ID:
		return "it was given another buyer's order, " + c.Answer.ID
	case !c.answerFulfilsRequest():
		return "that is not what it asked for"
	case c.Op == Create && len(j.stockLevels[c.Lines[0].SKU]) == 0, c.Op == Delete && !j.mayHaveBeenDeleted(c):
		return "the feed has no such event"
	}
	return ""
}

// answerFulfilsRequest reports whether the order in the response is in the state that the request asked for.
func (c Call) answerFulfilsRequest() bool {
	status, shown := c.Answer.OrderStatus, orderState{lines: bySKU(c.Answer.Items)}
	switch c.Op {
	case Confirm:
		return status == Confirmed && !c.isStaleConfirm(shown)
	case Extend:
		return status.isLive()
	case Cancel:
		return status == Cancelled
	case Ship: // A request without lines ships everything.
		return status == Confirmed && (c.Lines != nil || len(shown.unshipped()) == 0)
	case ChangeCart:
		return status == Reserved && maps.Equal(unitsOf(c.Answer.Items), unitsOf(c.Lines))
	default:
		return true
	}
}

// whyWrongStockLevel checks the stock level in the response to a granted call.
func (j *judge) whyWrongStockLevel(c Call) string {
	if c.Op != CountStock && c.Op != Restock && c.Op != Decrement {
		return ""
	}
	if !j.stockLevels[c.Lines[0].SKU].anyStateDuring(c, func(s StockLevel) bool { return s == c.Answer.StockLevel }) {
		return fmt.Sprintf("the product never had the stock %+v during the call", c.Answer.StockLevel)
	}
	return ""
}

// mayHaveBeenDeleted reports whether the call's first product can have been deleted by the time that the call ended.
func (j *judge) mayHaveBeenDeleted(c Call) bool {
	return len(c.Lines) > 0 && j.deletions[c.Lines[0].SKU] != nil && !j.deletions[c.Lines[0].SKU].At.After(c.End)
}

// whyWrongOrder checks the order in the response to a granted call.
func (j *judge) whyWrongOrder(c Call) string {
	o, shown := j.orders[c.Answer.ID], c.Answer
	if o == nil { // The call concerns no order, or whyWrongGrant has already reported the unknown order.
		return ""
	}
	// The response to a retry may have the expiry time that an earlier attempt was given.
	firstSent := c.Start
	if c.Op == Place {
		firstSent = j.callsByIdempotencyKey[c.IdempotencyKey][0].Start
	}
	earliestExpiry := firstSent.Add(time.Duration(c.TTLSeconds) * time.Second).Truncate(time.Microsecond)
	// The API shows an order as expired from its expiry time on, even if the expiry has not been committed yet.
	isOverdue := shown.OrderStatus == Expired && !c.End.Before(shown.ExpiresAt)
	matchesAnswer := func(s orderState) bool {
		sameStatus := s.status == shown.OrderStatus || s.status == Reserved && isOverdue
		showsShippedAt := !shown.ShippedAt.IsZero()
		return sameStatus && s.hasShippedAt == showsShippedAt && maps.Equal(s.lines, bySKU(shown.Items))
	}
	switch expiry := o.firstEventWithStatus(Expired); {
	case !o.anyStateDuring(c, matchesAnswer):
		return "the order was never in that state during the call"
	case c.TTLSeconds > 0 && shown.OrderStatus == Reserved && shown.ExpiresAt.Before(earliestExpiry):
		return "the order was given less time than was asked for"
	case expiry != nil && expiry.At.Before(shown.ExpiresAt):
		return "the order expired before the answer's expires_at, in " + expiry.String()
	}
	return ""
}

// whyWrongRepeat checks a refused call against the earlier use of its idempotency key. Once that key has taken effect,
// a repeat must be granted. Once that key has been closed, the only correct refusal is idempotency_key_reused.
func (j *judge) whyWrongRepeat(c Call) string {
	if effect := j.effects[c.IdempotencyKey]; effect != nil && effect.committedBy.Before(c.Start) {
		return "its idempotency key had taken effect in " + effect.String()
	}
	closedBefore := func(other Call) bool {
		return other.Op == CloseIdempotencyKey && other.Granted() && other.End.Before(c.Start)
	}
	wasClosed := slices.ContainsFunc(j.callsByIdempotencyKey[c.IdempotencyKey], closedBefore)
	if wasClosed && c.Answer.Code != "idempotency_key_reused" {
		return "its idempotency key had been closed"
	}
	return ""
}

// whyWrongRefusal checks that the reason for a refusal can have been true at some moment during the call.
func (j *judge) whyWrongRefusal(c Call) string {
	orderWas := func(matches func(orderState) bool) bool {
		return c.OrderID != "" && j.orders[c.OrderID].anyStateDuring(c, matches)
	}
	var isJustified bool
	switch c.Answer.Code {
	case "sold_out":
		return j.whyWrongSoldOut(c)
	case "not_on_sale":
		isJustified = j.mayBeShort(c)
	case "limit_exceeded":
		isJustified = j.mayBeOverLimit(c)
	case "idempotency_key_reused":
		isJustified = j.effects[c.IdempotencyKey] == nil && j.mayHaveClosedIdempotencyKey(c)
	case "wrong_status":
		isJustified = orderWas(c.hasWrongStatus)
	case "stale":
		isJustified = orderWas(c.isStaleConfirm) ||
			c.Op == CountStock && j.stockLevels[c.Lines[0].SKU].anyStateDuring(c, c.isStaleCount)
	case "in_use":
		isJustified = c.Op == Delete && j.mayBeInAnOrder(c.Lines[0].SKU, c)
	case "not_found":
		isJustified = j.mayHaveBeenDeleted(c)
	case "too_many", "invalid_request":
		isJustified = orderWas(func(s orderState) bool { return slices.Contains(c.refusalsOfLines(s), c.Answer.Code) })
	case "order_closed":
		isJustified = c.Op != Cancel && orderWas(func(s orderState) bool {
			isClosed := s.status == Cancelled || s.status == Expired && !c.Revive
			return isClosed && !c.isStaleConfirm(s)
		})
	default:
		return "no request of a chaos run should get that error"
	}
	if !isJustified {
		return "that was never true during the call"
	}
	return ""
}

// hasWrongStatus reports whether an order in state s should refuse the request with wrong_status.
func (r Request) hasWrongStatus(s orderState) bool {
	switch r.Op {
	case Cancel:
		return s.status != Cancelled && !r.canCancel(s)
	case Ship:
		return s.status == Reserved
	case ChangeCart:
		return s.status == Confirmed
	default:
		return false
	}
}

// mayBeInAnOrder reports whether any order can have had a line for the product during the call.
func (j *judge) mayBeInAnOrder(sku string, c Call) bool {
	hasLine := func(s orderState) bool {
		_, found := s.lines[sku]
		return found
	}
	return slices.ContainsFunc(j.placedOrders, func(o *order) bool { return o.anyStateDuring(c, hasLine) })
}

// refusalsOfLines lists the error codes with which an order in state s may refuse the lines of a return or a parcel. If
// several lines are invalid, the response may report any one of them.
func (r Request) refusalsOfLines(s orderState) (codes []string) {
	switch {
	case r.Op == Return && s.status.isLive():
		for _, line := range r.Lines {
			_, refusal := s.afterReturn(Request{Lines: []Line{line}, Shipped: r.Shipped})
			if refusal != "" {
				codes = append(codes, refusal)
			}
		}
	case r.Op == Ship && s.status == Confirmed:
		_, enough := s.afterParcel(unitsOf(r.Lines))
		if !enough {
			codes = append(codes, "too_many")
		}
	}
	return codes
}

// whyWrongSoldOut checks that sold_out was the right error code. If a product is short, the service must answer
// not_on_sale instead, because the service tests for short products first.
func (j *judge) whyWrongSoldOut(c Call) string {
	for _, line := range c.Answer.Items {
		if !j.stockLevels[line.SKU].anyStateDuring(c, func(s StockLevel) bool { return s.Short == 0 }) {
			return line.SKU + " was short during the whole call, so the answer should be not_on_sale"
		}
	}
	return ""
}

// mayBeShort reports whether a product that the call asks for can have been short during the call.
func (j *judge) mayBeShort(c Call) bool {
	_, demands := j.possibleDemands(c)
	for _, demand := range demands {
		for sku, units := range demand {
			if units > 0 && j.stockLevels[sku].anyStateDuring(c, func(s StockLevel) bool { return s.Short > 0 }) {
				return true
			}
		}
	}
	return false
}

// mayHaveClosedIdempotencyKey reports whether any call can have closed c's idempotency key before c ended.
func (j *judge) mayHaveClosedIdempotencyKey(c Call) bool {
	return slices.ContainsFunc(j.callsByIdempotencyKey[c.IdempotencyKey], func(other Call) bool {
		return other.Op == CloseIdempotencyKey && other.Start.Before(c.End) && (other.Granted() || other.Unknown())
	})
}

// possibleDemands returns the call's customer, and the units by SKU that the call would take from the stock. Units that
// it would give back are negative. For a change of cart or a revival, the units depend on the order's lines, so there
// is one demand for each state that the order can have had during the call and that allows the operation.
func (j *judge) possibleDemands(c Call) (customer string, demands []map[string]int64) {
	switch {
	case c.Op == Place || c.Op == Decrement:
		return c.Customer, append(demands, unitsOf(c.Lines))
	case c.Op == ChangeCart, c.Revive:
		o := j.orders[c.OrderID]
		for _, s := range o.statesDuring(c) {
			if c.Revive && s.status == Expired && !c.isStaleConfirm(s) {
				demands = append(demands, s.units())
			} else if c.Op == ChangeCart && s.status == Reserved {
				extra := negated(s.units())
				for _, line := range c.Lines {
					extra[line.SKU] += line.Quantity
				}
				demands = append(demands, extra)
			}
		}
		return o.customer, demands
	}
	return "", nil
}

// checkSoldOut checks that each product that a sold_out error names can have had too few units during the call.
func (j *judge) checkSoldOut(c Call) {
	if len(c.Answer.Items) == 0 {
		j.Violate(check.NoUndersell, "%s was told sold out, but the answer names no product", c)
	}
	_, demands := j.possibleDemands(c)
	for _, line := range c.Answer.Items {
		var wanted int64
		for _, demand := range demands {
			wanted = max(wanted, demand[line.SKU])
		}
		if !j.stockLevels[line.SKU].anyStateDuring(c, func(s StockLevel) bool { return s.Available < wanted }) {
			j.Violate(check.NoUndersell,
				"%s was told that %s is sold out, though the %d that it wanted were available during the whole call",
				c, line.SKU, wanted)
		}
	}
}

// mayBeOverLimit reports whether granting the call can have taken its customer over a limit.
func (j *judge) mayBeOverLimit(c Call) bool {
	customer, demands := j.possibleDemands(c)
	for _, demand := range demands {
		demandByScope := map[string]int64{}
		for sku, units := range demand {
			demandByScope[j.products[sku].limitScope()] += units
		}
		for sku, units := range demand {
			p := j.products[sku]
			if units <= 0 || p.Limit <= 0 {
				continue
			}
			used := j.maxQuotaUsed(quota{customer: customer, scope: p.limitScope()}, c)
			if used+demandByScope[p.limitScope()] > p.Limit {
				return true
			}
		}
	}
	return false
}
