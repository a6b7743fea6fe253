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

	// The database's configuration is checked before the migration. If this version of shop refuses the configuration,
	// the schema is unchanged, and the previous version can still use the database.
	log := telemetry.NewLogger(os.Stderr)
	if err := db.CheckSetup(ctx, log); err != nil {
		return err
	}
	schemaVersion, err := db.Migrate(ctx, log)
	if err != nil {
		return err
	}
	fmt.Println("the schema is at version", schemaVersion)
	return nil
}
