package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

type auditCmd struct {
	databaseSetting `embed:""`

	Wrong bool     `help:"List only the products whose ledger is wrong."`
	SKU   []string `name:"sku" sep:"none" help:"Check only this product. Repeat the flag for more."`
}

func (c *auditCmd) Run(ctx context.Context) error {
	for i, sku := range c.SKU {
		c.SKU[i] = strings.TrimSpace(sku) // no SKU has a space at either end
	}
	db, err := c.database()
	if err != nil {
		return err
	}
	conn, err := db.ConnectToRead(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	ledgers, err := store.Audit(ctx, conn, c.SKU...)
	if err != nil {
		err = postgres.WithDetail(err)
		return fmt.Errorf("reading the ledger (is this the shop's database, and migrated?): %w", err)
	}

	wrong := slices.DeleteFunc(slices.Clone(ledgers), func(b stock.Audit) bool { return len(b.Faults()) == 0 })
	listed := ledgers
	if c.Wrong {
		listed = wrong
	}
	if err := printLedgers(listed); err != nil {
		return err
	}
	unknown := unknownSKUs(c.SKU, ledgers)
	switch {
	case len(wrong) > 0:
		return errors.Join(fmt.Errorf("the ledger does not add up for %d of %d products", len(wrong), len(ledgers)), unknown)
	case unknown != nil:
		return usageError{unknown}
	}
	fmt.Printf("The ledger adds up. Products checked: %d.\n", len(ledgers))
	return nil
}

// unknownSKUs keeps a mistyped SKU from passing the audit.
func unknownSKUs(asked []string, ledgers []stock.Audit) error {
	unknown := slices.DeleteFunc(slices.Clone(asked), func(sku string) bool {
		return slices.ContainsFunc(ledgers, func(b stock.Audit) bool { return b.SKU == sku })
	})
	if len(unknown) == 0 {
		return nil
	}
	return fmt.Errorf("no such product: %q (SKUs are case-sensitive, and each needs a --sku of its own)", unknown)
}

// printLedgers prints a row for each product, and then what is wrong, in words.
func printLedgers(ledgers []stock.Audit) error {
	if len(ledgers) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "stocked\tavailable\treserved\tconfirmed\tdecremented\tshipped\tledger\tsku")
	var faults []string
	for _, b := range ledgers {
		state := "ok"
		for _, fault := range b.Faults() {
			state, faults = "WRONG", append(faults, fmt.Sprintf("%q: %s", b.SKU, fault))
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%d\t%d\t%s\t%q\n", b.Stored.Stocked, b.Stored.Available,
			b.Counted.Reserved, b.Counted.Confirmed, b.Counted.Decremented, b.Counted.Shipped, state, b.SKU)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, fault := range faults {
		fmt.Println(fault)
	}
	return nil
}
