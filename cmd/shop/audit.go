package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

type auditCmd struct {
	databaseSetting `embed:""`

	Wrong bool     `help:"List only the products whose ledger does not add up."`
	SKU   []string `name:"sku" sep:"none" help:"Check only this product. Repeat the flag for more."`
}

func (c *auditCmd) Run(ctx context.Context) error {
	for i, sku := range c.SKU {
		c.SKU[i] = strings.TrimSpace(sku) // No SKU has a space at either end.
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

	result, err := store.Audit(ctx, conn, c.SKU...)
	if err != nil {
		return ledgerReadError(err)
	}
	summary, err := c.summarize(ctx, result)
	if err != nil {
		return ledgerReadError(err)
	}

	if err := c.printTable(ctx, result, summary); err != nil {
		return err
	}
	if err := summary.err(); err != nil {
		return err
	}
	fmt.Printf("The ledger adds up. Products checked: %d.\n", summary.checked)
	return nil
}

func ledgerReadError(err error) error {
	return fmt.Errorf("reading the ledger (is this the shop's database, and migrated?): %w", postgres.WithDetail(err))
}

// An auditSummary holds the totals of an audit, and the column widths of its table. The products are read again for
// printing, so memory use does not grow with their number.
type auditSummary struct {
	// These are the numbers of products that were checked, that have a wrong ledger, and that the table lists.
	checked, wrong, listed int
	// widths has the width of the widest cell in each column.
	widths [len(ledgerHeader)]int
	// unknownSKUs are the values of --sku that match no product.
	unknownSKUs []string
}

// err returns nil if the audit passed. An unknown SKU fails the audit, since it may be a typo.
func (s auditSummary) err() error {
	var unknown error
	if len(s.unknownSKUs) > 0 {
		unknown = fmt.Errorf("no such product: %q (SKUs are case-sensitive, and each needs a --sku of its own)",
			s.unknownSKUs)
	}

	if s.wrong > 0 {
		wrong := fmt.Errorf("the ledger does not add up for %d of %d products", s.wrong, s.checked)
		return errors.Join(wrong, unknown)
	}
	if unknown != nil {
		return usageError{unknown}
	}
	return nil
}

type ledgerRow [8]string

var ledgerHeader = ledgerRow{"stocked", "available", "reserved", "confirmed", "decremented", "shipped", "ledger", "sku"}

// tableRow returns a product's cells, and whether the table lists the product.
func (c *auditCmd) tableRow(product stock.Audit) (row ledgerRow, listed bool) {
	isWrong := len(product.Discrepancies()) > 0
	state := "ok"
	if isWrong {
		state = "WRONG"
	}

	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	row = ledgerRow{
		number(product.Stored.Stocked),
		number(product.Stored.Available),
		number(product.Counted.Reserved),
		number(product.Counted.Confirmed),
		number(product.Counted.Decremented),
		number(product.Counted.Shipped),
		state,
		strconv.Quote(product.SKU),
	}
	return row, isWrong || !c.Wrong
}

func (c *auditCmd) summarize(ctx context.Context, result store.AuditResult) (auditSummary, error) {
	s := auditSummary{unknownSKUs: slices.Clone(c.SKU)}
	widenColumns := func(row ledgerRow) {
		for i, cell := range row {
			s.widths[i] = max(s.widths[i], len(cell))
		}
	}
	widenColumns(ledgerHeader)
	err := result.Each(ctx, func(product stock.Audit) {
		s.checked++
		s.unknownSKUs = slices.DeleteFunc(s.unknownSKUs, func(sku string) bool { return sku == product.SKU })
		if len(product.Discrepancies()) > 0 {
			s.wrong++
		}
		if row, listed := c.tableRow(product); listed {
			s.listed++
			widenColumns(row)
		}
	})
	return s, err
}

// printTable prints a row for each listed product, and then a line for each discrepancy in a ledger.
func (c *auditCmd) printTable(ctx context.Context, result store.AuditResult, s auditSummary) error {
	if s.listed == 0 {
		return nil
	}
	out := bufio.NewWriter(os.Stdout)
	printRow := func(row ledgerRow) {
		last := len(row) - 1
		for i, cell := range row[:last] {
			fmt.Fprintf(out, "%-*s  ", s.widths[i], cell)
		}
		fmt.Fprintln(out, row[last])
	}

	printRow(ledgerHeader)
	err := result.Each(ctx, func(product stock.Audit) {
		if row, listed := c.tableRow(product); listed {
			printRow(row)
		}
	})
	if err == nil && s.wrong > 0 {
		err = result.Each(ctx, func(product stock.Audit) {
			for _, discrepancy := range product.Discrepancies() {
				fmt.Fprintf(out, "%q: %s\n", product.SKU, discrepancy)
			}
		})
	}
	return errors.Join(err, out.Flush())
}
