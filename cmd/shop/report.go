package main

import (
	"os"

	"shop/loadtest"
)

type reportCmd struct {
	Results string `arg:"" optional:"" default:"results" help:"A results.json, or the folder that has one (default: ${default})."`
	Verbose bool   `help:"Also print every run."`
}

func (c *reportCmd) Run() error { return loadtest.Redraw(c.Results, os.Stdout, c.Verbose) }
