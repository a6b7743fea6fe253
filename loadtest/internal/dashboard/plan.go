package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack"
)

// A setup has the form's fields that can be changed only by restarting the instances.
type setup struct {
	Strategy       string       `json:"strategy"`
	Fencing        bool         `json:"fencing"`
	WorkMS         milliseconds `json:"work_ms"`
	LeaseMS        milliseconds `json:"lease_ms"`
	WorkPerOrderMS milliseconds `json:"work_per_order_ms"`
	LockRTTMS      milliseconds `json:"lock_rtt_ms"`
	DatabaseRTTMS  milliseconds `json:"db_rtt_ms"`
}

// milliseconds is a duration in the unit that the form uses.
type milliseconds float64

func (ms milliseconds) duration() time.Duration {
	return time.Duration(float64(ms) * float64(time.Millisecond)).Round(time.Microsecond)
}

func setupOf(settings stack.Settings) (setup, error) {
	work, workErr := time.ParseDuration(settings["SIMULATED_WORK"])
	perOrder, perOrderErr := time.ParseDuration(cmp.Or(settings["SIMULATED_WORK_PER_ORDER"], "0s"))
	lease, leaseErr := time.ParseDuration(cmp.Or(settings["LOCK_TTL"], lab.DefaultLockTTL.String()))
	const ms = milliseconds(time.Millisecond)
	return setup{
		Strategy:       settings["LOCK_STRATEGY"],
		Fencing:        settings["FENCING"] == "true",
		LeaseMS:        milliseconds(lease) / ms,
		WorkMS:         milliseconds(work) / ms,
		WorkPerOrderMS: milliseconds(perOrder) / ms,
	}, errors.Join(workErr, perOrderErr, leaseErr)
}

// validate enforces the form's limits. It accepts any value that the instances already run with, because the settings
// of `shop up` are not subject to these limits.
func (s setup) validate(running setup) error {
	limit := func(name string, value, current, lowest, highest milliseconds) error {
		if value != current && (value < lowest || value > highest) {
			return fmt.Errorf("%s must be from %g to %g ms", name, lowest, highest)
		}
		return nil
	}
	return cmp.Or(
		limit("the work", s.WorkMS, running.WorkMS, 0, 5000),
		limit("the lease", s.LeaseMS, running.LeaseMS, 1000, 60_000),
		limit("the work per order", s.WorkPerOrderMS, running.WorkPerOrderMS, 0, 1000),
		limit("the round trip to the lock server", s.LockRTTMS, 0, 0, 200),
		limit("the round trip to PostgreSQL", s.DatabaseRTTMS, 0, 0, 200))
}

// minWork returns the simulated work of a batch of one order, which is the least time between a read and its write.
func (s setup) minWork() time.Duration { return (s.WorkMS + s.WorkPerOrderMS).duration() }

// describeDelays lists the setup's simulated work and added round-trip times in a phrase.
func (s setup) describeDelays() string {
	var parts []string
	add := func(ms milliseconds, what string) {
		if ms > 0 {
			parts = append(parts, fmt.Sprintf("%g ms %s", ms, what))
		}
	}
	add(s.WorkMS, "of work between read and write")
	add(s.WorkPerOrderMS, "of work for each order")
	add(s.LockRTTMS, "to the lock server")
	add(s.DatabaseRTTMS, "to PostgreSQL")
	return cmp.Or(strings.Join(parts, ", "), "no added work")
}

// A plan has all the fields of the form, which together specify a sale.
type plan struct {
	setup
	shapeFields
	// Stock is the initial stock of each product. Rate is buyers a second, or 0 for as fast as possible.
	Stock  int64  `json:"stock"`
	Buyers int    `json:"buyers"`
	Rate   int    `json:"rate"`
	Note   string `json:"note"`
}

// shapeFields are the form's fields for a workload.Shape. Shape names a built-in shape, which the other fields
// override. If Products is 0, the built-in shape is used unchanged.
type shapeFields struct {
	Shape    string  `json:"shape"`
	Products int     `json:"products"`
	CartSize string  `json:"cart_size"`
	Skew     float64 `json:"skew"`
}

func shapeFieldsOf(s workload.Shape) shapeFields {
	return shapeFields{Shape: s.Name, Products: s.Products, CartSize: s.CartSize.String(), Skew: s.Skew}
}

// initialPlan returns the form's initial plan. Its sale lasts long enough to freeze a holder. Its simulated work is
// long enough for writers without a lock to overlap.
func initialPlan(running setup) plan {
	running.WorkMS = cmp.Or(running.WorkMS, 20)
	return plan{setup: running, shapeFields: shapeFieldsOf(workload.Hot), Stock: 1000, Buyers: 2000, Rate: 150}
}

// normalized returns the plan with its shape fields filled in from s, and with its note trimmed.
func (p plan) normalized(s workload.Shape) plan {
	p.shapeFields = shapeFieldsOf(s)
	p.Note = strings.TrimSpace(p.Note)
	return p
}

// workload checks the plan, and returns the traffic that it asks for.
func (p plan) workload(longestSale time.Duration) (w workload.Workload, err error) {
	switch {
	case p.Stock < 1 || p.Stock > 1_000_000:
		return w, errors.New("stock must be from 1 to 1,000,000")
	case p.Buyers < 1 || p.Buyers > 1_000_000:
		return w, errors.New("buyers must be from 1 to 1,000,000")
	case p.Rate < 0 || p.Rate > 100_000:
		return w, errors.New("buyers a second must be from 1 to 100,000, or 0 for as fast as possible")
	case p.Rate > 0 && p.Buyers > p.Rate*int(longestSale.Seconds()):
		return w, fmt.Errorf("a sale may last at most %g minutes; use fewer buyers, or more buyers a second",
			longestSale.Minutes())
	case utf8.RuneCountInString(p.Note) > 200:
		return w, errors.New("the note must be at most 200 characters")
	}
	shape, err := p.shape()
	return workload.Workload{
		Shape:        shape,
		Seed:         1, // the seed is fixed, so that two sales of the same shape can be compared
		Rate:         p.Rate,
		Work:         p.WorkMS.duration(),
		WorkPerOrder: p.WorkPerOrderMS.duration(),
		LockRTT:      p.LockRTTMS.duration(),
		DatabaseRTT:  p.DatabaseRTTMS.duration(),
	}, err
}

// flagsToLabels turns the names of flags in a message into the form's labels.
var flagsToLabels = strings.NewReplacer(
	"--products", "products", "--cart-size", "cart size", "--skew", "skew", "this shape has", "there are")

func (f shapeFields) shape() (workload.Shape, error) {
	shape, err := workload.ShapeNamed(cmp.Or(f.Shape, workload.Hot.Name))
	if err != nil {
		return shape, fmt.Errorf("the kind of order %w", err)
	}
	if f.Products == 0 {
		return shape, nil
	}
	shape.Products, shape.Skew = f.Products, f.Skew
	shape.CartSize, err = workload.ParseCartSize(f.CartSize)
	if err != nil {
		return shape, fmt.Errorf("cart size %w", err)
	}
	if err := shape.Validate(); err != nil {
		return shape, errors.New(flagsToLabels.Replace(err.Error()))
	}
	return shape, nil
}
