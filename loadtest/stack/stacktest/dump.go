package stacktest

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"shop/loadtest/stack"
)

// DumpInto copies the schema with pg_dump and psql from the server that has it to the database at databaseURL.
func DumpInto(ctx context.Context, s *stack.Schema, from *stack.Postgres, databaseURL string) (*stack.Schema, error) {
	var complaints bytes.Buffer
	dump := exec.CommandContext(ctx, filepath.Join(from.Bin, "pg_dump"), "--dbname", from.URL(), "--schema", s.Name)
	dump.Stderr = &complaints
	sql, err := dump.Output()
	if err != nil {
		return nil, fmt.Errorf("pg_dump: %w\n%s", err, &complaints)
	}
	restore := exec.CommandContext(ctx, filepath.Join(from.Bin, "psql"), "--dbname", databaseURL, "--no-psqlrc",
		"--set", "ON_ERROR_STOP=1")
	restore.Stdin = bytes.NewReader(sql)
	if out, err := restore.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("psql: %w\n%s", err, out)
	}
	return &stack.Schema{Name: s.Name, URL: stack.WithParam(databaseURL, "search_path", s.Name)}, nil
}
