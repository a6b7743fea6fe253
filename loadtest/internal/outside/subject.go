// Package outside checks a service of which nothing is known but a command that starts it.
//
// It runs two instances, each behind proxies of its own, and records the messages that one order sends to its
// servers. Those are the order's steps. Each trial then stops an order at one step, applies a fault, lets the other
// instance sell, and counts. A trial is a run of package lab like any other.
package outside

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/traffic"
)

// A Subject is a service to check.
type Subject struct {
	Name string
	// Start and Setup are shell commands. Setup may be empty.
	Start, Setup string
	Shelf        Shelf
	Order        traffic.Template
	// OwnServers maps the name of each server that the user runs to its address.
	OwnServers map[string]string
	// Pause is the longest that a fault lasts.
	Pause time.Duration
	// Expected maps a scenario's name to the harm that the scenario should find. Only a recipe sets Expected.
	// The other scenarios are expected to pass.
	Expected map[string]check.Harm
}

// A Shelf stocks a subject's product, and counts its orders.
type Shelf interface {
	Restock(ctx context.Context, at Place, units int64) error
	// Count returns nil if the subject has no way to count.
	Count(ctx context.Context, at Place) (*int64, error)
}

// A Place is a product's SKU, with the addresses at which a Shelf can reach the product.
type Place struct {
	SKU string
	// Port is the port of a running instance.
	Port string
	// Env holds the variables that address the servers directly, so that no fault affects a Shelf.
	Env []string
}

// ShelfCommands is a Shelf of two shell commands. CountCommand may be empty.
type ShelfCommands struct{ RestockCommand, CountCommand string }

func (p Place) env(more ...string) []string {
	return append(append(more, "SKU="+p.SKU, "PORT="+p.Port), p.Env...)
}

// Restock runs --restock.
func (s ShelfCommands) Restock(ctx context.Context, at Place, units int64) error {
	_, err := runCommand(ctx, "--restock", s.RestockCommand, at.env(fmt.Sprint("STOCK=", units)))
	return err
}

var wholeNumber = regexp.MustCompile(`^\d+$`)

// Count runs --count.
func (s ShelfCommands) Count(ctx context.Context, at Place) (*int64, error) {
	if s.CountCommand == "" {
		return nil, nil
	}
	printed, err := runCommand(ctx, "--count", s.CountCommand, at.env())
	if err != nil {
		return nil, err
	}
	printed = strings.TrimSpace(printed)
	if !wholeNumber.MatchString(printed) {
		return nil, fmt.Errorf("--count must print one whole number and nothing else, as psql does with -At and "+
			"mysql with -N; it printed %q", ending(printed))
	}
	orders, err := strconv.ParseInt(printed, 10, 64)
	return &orders, err
}
