package main

import (
	"os"

	"shop/loadtest"
)

type reportCmd struct {
	Results []string `arg:"" optional:"" default:"results" sep:"none" help:"A results.json or its folder, or several to compare (default: ${default})."`
	Out     string   `default:"results" placeholder:"DIR" help:"The folder for a comparison's files (default: ${default})."`
	Verbose bool     `help:"Also print every run."`
}

func (c *reportCmd) Run() error {
	return loadtest.Redraw(loadtest.RedrawOptions{Paths: c.Results, Dir: c.Out, Out: os.Stdout, Verbose: c.Verbose})
}
