package main

import "fmt"

type migrateCmd struct {
	databaseSetting `embed:""`
}

func (c *migrateCmd) Run() error {
	db, err := c.database()
	if err != nil {
		return err
	}
	version, err := db.Migrate()
	if err == nil {
		fmt.Println("the schema is at version", version)
	}
	return err
}
