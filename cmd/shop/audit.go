package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"

	"shop/internal/stock"
)

type auditCmd struct {
	databaseSetting `embed:""`
}

func (c *auditCmd) Run(ctx context.Context) error {
	db, err := c.database()
	if err != nil {
		return err
	}
	conn, err := db.ConnectToRead(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	books, err := stock.Audit(ctx, conn)
	if err != nil {
		return fmt.Errorf("reading the books (is this the shop's database, and migrated?): %w", err)
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "stocked\tavailable\treserved\tconfirmed\tdecremented\tbooks\tsku")
	var faults []string
	wrong := 0
	for _, b := range books {
		state := "ok"
		for _, fault := range b.Faults() {
			state, faults = "WRONG", append(faults, fmt.Sprintf("%q: %s", b.SKU, fault))
		}
		if state != "ok" {
			wrong++
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%d\t%s\t%q\n", b.Stocked, b.Available, b.Reserved, b.Confirmed, b.Decremented, state, b.SKU)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, fault := range faults {
		fmt.Println(fault)
	}
	if wrong > 0 {
		return fmt.Errorf("the books do not add up for %d of %d products", wrong, len(books))
	}
	fmt.Printf("The books add up. Products checked: %d.\n", len(books))
	return nil
}
