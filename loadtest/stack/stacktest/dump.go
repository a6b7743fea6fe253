package stacktest

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"shop/loadtest/stack"
)

// CopySchema uses pg_dump and psql to copy the schema s, with its data, from the source server to the database at
// databaseURL.
func CopySchema(
	ctx context.Context, s *stack.Schema, source *stack.Postgres, databaseURL string,
) (*stack.Schema, error) {
	var stderr bytes.Buffer
	dump := exec.CommandContext(ctx, filepath.Join(source.Bin, "pg_dump"), "--dbname", source.URL(), "--schema", s.Name)
	dump.Stderr = &stderr
	sql, err := dump.Output()
	if err != nil {
		return nil, fmt.Errorf("pg_dump: %w\n%s", err, &stderr)
	}
	restore := exec.CommandContext(ctx, filepath.Join(source.Bin, "psql"), "--dbname", databaseURL, "--no-psqlrc",
		"--set", "ON_ERROR_STOP=1")
	restore.Stdin = bytes.NewReader(sql)
	if out, err := restore.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("psql: %w\n%s", err, out)
	}
	return &stack.Schema{Name: s.Name, URL: stack.WithParam(databaseURL, "search_path", s.Name)}, nil
}
