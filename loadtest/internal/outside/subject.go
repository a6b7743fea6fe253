// Package outside implements `shop check`, which tests a service as a black box, given a command that starts it. That
// service is called the subject.
//
// It runs two instances, A and B, each with its own proxies in front of its servers. It records the messages that one
// order sends to those servers. These messages are the order's steps. Each trial then stops an order at one step on A,
// injects a fault, lets B sell, and compares the accepted orders with the stock. Package lab runs and judges each
// trial. A trial's story is the account that the user is shown: the order's steps, and what happened between them.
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
	Inventory    Inventory
	// Order is the HTTP request that places an order.
	Order traffic.OrderTemplate
	// OwnServers maps the name of each server that the user runs to its address.
	OwnServers map[string]string
	// Pause is the maximum duration of a fault. It is also how long the subject may take to sell again after a fault,
	// and to store the orders that it has accepted.
	Pause time.Duration
	// Expected maps a scenario's name to the harm that the scenario should find. Only a recipe sets Expected. A
	// scenario that is not in the map is expected to pass.
	Expected map[string]check.Harm
}

// An Inventory stocks a subject's product, and counts the product's orders.
type Inventory interface {
	// Restock sets the product's stock to units.
	Restock(ctx context.Context, at ProductLocation, units int64) error
	// CountOrders returns nil if the subject has no way to count.
	CountOrders(ctx context.Context, at ProductLocation) (*int64, error)
}

// A ProductLocation is a product's SKU, with the addresses at which an Inventory can reach the product.
type ProductLocation struct {
	SKU string
	// Port is the port of a running instance.
	Port string
	// Env holds the variables that address the servers directly, so that no fault affects an Inventory.
	Env []string
}

// InventoryCommands is an Inventory that runs the user's shell commands. CountCommand may be empty.
type InventoryCommands struct{ RestockCommand, CountCommand string }

func (p ProductLocation) env(more ...string) []string {
	return append(append(more, "SKU="+p.SKU, "PORT="+p.Port), p.Env...)
}

// Restock runs --restock.
func (s InventoryCommands) Restock(ctx context.Context, at ProductLocation, units int64) error {
	_, err := runCommand(ctx, "--restock", s.RestockCommand, at.env(fmt.Sprint("STOCK=", units)))
	return err
}

var wholeNumber = regexp.MustCompile(`^\d+$`)

// CountOrders runs --count.
func (s InventoryCommands) CountOrders(ctx context.Context, at ProductLocation) (*int64, error) {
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
			"mysql with -N; it printed %q", lastLines(printed))
	}
	orders, err := strconv.ParseInt(printed, 10, 64)
	return &orders, err
}
