package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// This file checks each answer against the model: answers are true, and nothing is undersold.

func (j *judge) checkAnswer(c Call) {
	wrong := j.wrongAnswer(c)
	if wrong != "" {
		told := cmp.Or(c.Answer.Code, string(c.Answer.State), "yes")
		j.Violate(check.TrueAnswers, "%s was told %d %s, but %s", c, c.Status, told, wrong)
	}
	if c.Answer.Code == "sold_out" && !j.namesUnknownOrder(c) {
		j.checkSoldOut(c)
	}
}

func (j *judge) namesUnknownOrder(c Call) bool { return c.OrderID != "" && j.orders[c.OrderID] == nil }

// The functions below say why an answer is wrong, or return "".

func (j *judge) wrongAnswer(c Call) string {
	switch {
	case !c.decided():
		return ""
	case j.namesUnknownOrder(c):
		return "the feed has no such order"
	case c.Op == CloseKey && c.Granted():
		return j.wrongClosing(c)
	case c.Granted():
		return cmp.Or(j.wrongGrant(c), j.wrongOrder(c), j.wrongProduct(c))
	default:
		return cmp.Or(j.ignoredKey(c), j.wrongRefusal(c))
	}
}

func (j *judge) wrongClosing(c Call) string {
	switch effect := j.effects[c.Key]; {
	case !c.Answer.Used && effect != nil:
		return "the key, which it called unused, took effect in " + effect.String()
	case c.Answer.Used && (effect == nil || effect.At.After(c.End)):
		return "the key, which it called used, had not taken effect"
	case c.Answer.Used && c.Answer.UsedFor != effect.OrderID:
		return "it named another order than " + effect.String()
	}
	return ""
}

func (j *judge) wrongGrant(c Call) string {
	effect, state := j.effects[c.Key], c.Answer.State
	shown := orderState{lines: bySKU(c.Answer.Items)}
	switch {
	case c.Key != "" && (effect == nil || effect.At.After(c.End)):
		return "its key had not taken effect"
	case c.Key != "" && effect.OrderID != c.Answer.ID, c.OrderID != "" && c.OrderID != c.Answer.ID:
		return "it was given another's order, " + c.Answer.ID
	case c.Op == Confirm && state != Confirmed,
		c.Op == Extend && !state.live(),
		c.Op == Cancel && state != Cancelled,
		c.Op == Ship && (state != Confirmed || c.Lines == nil && len(shown.waiting()) > 0),
		c.paysForOtherLines(shown),
		c.Op == Amend && (state != Reserved || !maps.Equal(unitsOf(c.Answer.Items), unitsOf(c.Lines))):
		return "that is not what it asked for"
	case c.Op == Create && len(j.shelves[c.Lines[0].SKU]) == 0, c.Op == Delete && !j.mayBeDeleted(c):
		return "the feed has no such event"
	}
	return ""
}

// wrongProduct checks the product that a granted call was shown.
func (j *judge) wrongProduct(c Call) string {
	if c.Op != Count && c.Op != Restock && c.Op != Decrement {
		return ""
	}
	if !j.shelves[c.Lines[0].SKU].during(c, func(s Shelf) bool { return s == c.Answer.Shelf }) {
		return fmt.Sprintf("the product was at no moment of the call %+v", c.Answer.Shelf)
	}
	return ""
}

// mayBeDeleted reports whether the call's first product can have been deleted by the time that the call ended.
func (j *judge) mayBeDeleted(c Call) bool {
	return len(c.Lines) > 0 && j.deleted[c.Lines[0].SKU] != nil && !j.deleted[c.Lines[0].SKU].At.After(c.End)
}

// wrongOrder checks the order that a granted call was shown.
func (j *judge) wrongOrder(c Call) string {
	o, shown := j.orders[c.Answer.ID], c.Answer
	if o == nil { // The call concerns no order, or wrongGrant has already reported the unknown order.
		return ""
	}
	// A retry may be shown the lifetime that an earlier attempt got.
	asked := c.Start
	if c.Op == Place {
		asked = j.byKey[c.Key][0].Start
	}
	lasts := asked.Add(time.Duration(c.Seconds) * time.Second).Truncate(time.Microsecond)
	overdue := shown.State == Expired && !c.End.Before(shown.ExpiresAt)
	asShown := func(s orderState) bool {
		return (s.status == shown.State || s.status == Reserved && overdue) &&
			s.hasShippedAt != shown.ShippedAt.IsZero() && maps.Equal(s.lines, bySKU(shown.Items))
	}
	switch expiry := o.entered(Expired); {
	case !o.during(c, asShown):
		return "the order was at no moment of the call as it was shown"
	case c.Seconds > 0 && shown.State == Reserved && shown.ExpiresAt.Before(lasts):
		return "the order was given less time than was asked for"
	case expiry != nil && expiry.At.Before(shown.ExpiresAt):
		return "the order expired before the time that it was shown, in " + expiry.String()
	}
	return ""
}

// ignoredKey finds a request that was decided afresh, though its idempotency key was already used or closed.
func (j *judge) ignoredKey(c Call) string {
	if effect := j.effects[c.Key]; effect != nil && effect.by.Before(c.Start) {
		return "its key had taken effect in " + effect.String()
	}
	closedBefore := func(other Call) bool {
		return other.Op == CloseKey && other.Granted() && other.End.Before(c.Start)
	}
	if c.Answer.Code != "idempotency_key_reused" && slices.ContainsFunc(j.byKey[c.Key], closedBefore) {
		return "its key had been closed"
	}
	return ""
}

func (j *judge) wrongRefusal(c Call) string {
	was := func(fits func(orderState) bool) bool { return c.OrderID != "" && j.orders[c.OrderID].during(c, fits) }
	var right bool
	switch c.Answer.Code {
	case "sold_out":
		return j.ignoredShortage(c)
	case "not_on_sale":
		right = j.mayBeShort(c)
	case "limit_exceeded":
		right = j.mayBeOverLimit(c)
	case "idempotency_key_reused":
		right = j.effects[c.Key] == nil && mayHavePreceded(j.byKey[c.Key], CloseKey, c)
	case "wrong_status":
		right = was(func(s orderState) bool {
			return c.Op == Cancel && s.status != Cancelled && !c.cancels(s) ||
				c.Op == Ship && s.status == Reserved ||
				c.Op == Amend && s.status == Confirmed
		})
	case "stale":
		right = was(c.paysForOtherLines) || c.Op == Count && j.shelves[c.Lines[0].SKU].during(c, c.countsOtherShelf)
	case "in_use":
		right = c.Op == Delete && slices.ContainsFunc(j.placed, func(o *order) bool {
			return o.during(c, func(s orderState) bool {
				_, named := s.lines[c.Lines[0].SKU]
				return named
			})
		})
	case "not_found":
		right = j.mayBeDeleted(c)
	case "too_many", "invalid_request":
		right = was(func(s orderState) bool { return slices.Contains(c.refusalsOfLines(s), c.Answer.Code) })
	case "order_closed":
		right = c.Op != Cancel && was(func(s orderState) bool {
			return !c.paysForOtherLines(s) && (s.status == Cancelled || s.status == Expired && !c.Revive)
		})
	default:
		return "no request of this run deserves that"
	}
	if !right {
		return "that was true at no moment of the call"
	}
	return ""
}

// refusalsOfLines lists the codes that the lines of a return or a parcel deserve from an order in this state.
// If several lines are at fault, the answer may be about any of them.
func (r Request) refusalsOfLines(s orderState) (codes []string) {
	switch {
	case r.Op == Return && s.status.live():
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

// ignoredShortage finds a sold_out that should have been not_on_sale, which is checked first.
func (j *judge) ignoredShortage(c Call) string {
	for _, line := range c.Answer.Items {
		if !j.shelves[line.SKU].during(c, func(s Shelf) bool { return s.Short == 0 }) {
			return line.SKU + " was short throughout"
		}
	}
	return ""
}

func (j *judge) mayBeShort(c Call) bool {
	_, possible := j.wants(c)
	for _, wants := range possible {
		for sku, units := range wants {
			if units > 0 && j.shelves[sku].during(c, func(s Shelf) bool { return s.Short > 0 }) {
				return true
			}
		}
	}
	return false
}

// mayHavePreceded reports whether one of the calls can have carried out an operation before c ended.
func mayHavePreceded(calls []Call, op Op, c Call) bool {
	return slices.ContainsFunc(calls, func(other Call) bool {
		return other.Op == op && other.Start.Before(c.End) && (other.Granted() || other.Unknown())
	})
}

// wants returns the customer for whom a call would take units, and how many. Units given back are negative.
// What a change of cart takes depends on the order, so there is one set for each state that the order can have had.
func (j *judge) wants(c Call) (customer string, possible []map[string]int64) {
	switch {
	case c.Op == Place || c.Op == Decrement:
		return c.Customer, append(possible, unitsOf(c.Lines))
	case c.Op == Amend, c.Revive:
		o := j.orders[c.OrderID]
		o.during(c, func(s orderState) bool {
			if c.Revive && s.status == Expired && !c.paysForOtherLines(s) {
				possible = append(possible, s.units(+1))
			} else if c.Op == Amend && s.status == Reserved {
				more := s.units(-1)
				for _, line := range c.Lines {
					more[line.SKU] += line.Quantity
				}
				possible = append(possible, more)
			}
			return false // so that it visits every state
		})
		return o.customer, possible
	}
	return "", nil
}

func (j *judge) checkSoldOut(c Call) {
	if len(c.Answer.Items) == 0 {
		j.Violate(check.NoUndersell, "%s was told sold out, but not of what", c)
	}
	_, possible := j.wants(c)
	for _, short := range c.Answer.Items {
		var most int64
		for _, wants := range possible {
			most = max(most, wants[short.SKU])
		}
		if !j.shelves[short.SKU].during(c, func(s Shelf) bool { return s.Available < most }) {
			j.Violate(check.NoUndersell,
				"%s was told that %s is sold out, though the %d that it wanted were there throughout",
				c, short.SKU, most)
		}
	}
}

func (j *judge) mayBeOverLimit(c Call) bool {
	customer, possible := j.wants(c)
	for _, wants := range possible {
		total := map[string]int64{}
		for sku, units := range wants {
			total[j.products[sku].countsUnder()] += units
		}
		for sku, units := range wants {
			p := j.products[sku]
			if units <= 0 || p.Limit <= 0 {
				continue
			}
			held := j.mayHaveHeld(holder{customer: customer, under: p.countsUnder()}, c)
			if held+total[p.countsUnder()] > p.Limit {
				return true
			}
		}
	}
	return false
}
