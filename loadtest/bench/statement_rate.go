package main

import (
	"context"
	"fmt"
	"time"

	"shop/internal/clock"
	"shop/loadtest/stack"
)

// startCountingPostgres starts a server that counts its statements with pg_stat_statements, and returns its URL. It is
// a separate server, so that the counting does not slow down the other workloads.
func startCountingPostgres(ctx context.Context, s *stack.Stack) (string, error) {
	pg, err := s.Postgres(ctx)
	if err != nil {
		return "", err
	}
	if err := pg.SetParameter(ctx, "shared_preload_libraries", "pg_stat_statements"); err != nil {
		return "", fmt.Errorf("the read workloads need PostgreSQL's module pg_stat_statements: %w", err)
	}
	return pg.URL(), pg.Exec(ctx, `CREATE EXTENSION pg_stat_statements SCHEMA public`)
}

// statementsPerSecond returns the rate of all statements that the server runs in the window, including the instances'
// background work. It measures the elapsed time with the server's clock, because on a busy machine the two queries
// below may be sent late.
func statementsPerSecond(ctx context.Context, databaseURL string, w window) (rate float64, err error) {
	conn, err := stack.Connect(ctx, databaseURL)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	if !clock.Sleep(ctx, time.Until(w.from)) {
		return 0, ctx.Err()
	}
	var began time.Time
	err = conn.QueryRow(ctx, `SELECT clock_timestamp() FROM public.pg_stat_statements_reset()`).Scan(&began)
	if err != nil {
		return 0, err
	}
	if !clock.Sleep(ctx, time.Until(w.to)) {
		return 0, ctx.Err()
	}
	err = conn.QueryRow(ctx, `
		SELECT coalesce(sum(calls), 0) / extract(epoch FROM clock_timestamp() - $1::timestamptz)
		FROM public.pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'`, began).Scan(&rate)
	return rate, err
}
