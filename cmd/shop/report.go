package main

import (
	"os"

	"github.com/alecthomas/kong"

	"shop/loadtest"
)

type reportCmd struct {
	Results []string `arg:"" optional:"" default:"results" sep:"none" help:"${results_help} (default: ${default})."`
	Out     string   `default:"results" placeholder:"DIR" help:"${report_out_help} (default: ${default})."`
	Verbose bool     `help:"Also print every run."`
}

var reportHelp = kong.Vars{
	"results_help":    "A results.json or its folder, or several to compare",
	"report_out_help": "The folder for a comparison's files",
}

func (c *reportCmd) Run() error {
	return loadtest.Redraw(loadtest.RedrawOptions{Paths: c.Results, Dir: c.Out, Out: os.Stdout, Verbose: c.Verbose})
}
