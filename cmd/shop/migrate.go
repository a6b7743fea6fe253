package main

import (
	"context"
	"fmt"
	"os"

	"shop/internal/telemetry"
)

type migrateCmd struct {
	databaseSetting `embed:""`
}

func (c *migrateCmd) Run(ctx context.Context) error {
	db, err := c.database()
	if err != nil {
		return err
	}
	version, err := db.Migrate(ctx, telemetry.NewLogger(os.Stderr))
	if err == nil {
		fmt.Println("the schema is at version", version)
	}
	return err
}
