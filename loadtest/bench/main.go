// Command bench measures the shop beside what a user would write instead. It is a
// program of its own, so that the baselines and their libraries stay out of the shop binary.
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
	call := kong.Parse(&commands, kong.Name("bench"), runHelp, kong.BindTo(ctx, (*context.Context)(nil)))
	call.FatalIfErrorf(call.Run())
}
