// Command bench compares the speed of shop with that of baselines, which are the simpler services that a user might
// write instead. It is a separate program, so that the baselines are not linked into the shop binary.
//
// A benchmark, which the flags and results call a workload, is the load to send. A subject is either a baseline or one
// of shop's strategies. A trial measures one subject on one benchmark. The trials are repeated in rounds, and the
// tables show the medians.
//
// Each benchmark has a shape, such as "hot", which determines the products that buyers order (see workload.Shape).
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

func main() {
	var commands struct {
		Run   runCmd   `cmd:"" help:"Measure, and print the figures as Markdown."`
		Serve serveCmd `cmd:"" hidden:""`
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command := kong.Parse(&commands, kong.Name("bench"), runHelp, kong.BindTo(ctx, (*context.Context)(nil)))
	command.FatalIfErrorf(command.Run())
}
