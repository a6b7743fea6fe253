package main

import (
	"os"

	"shop/loadtest"
)

type reportCmd struct {
	Results []string `arg:"" optional:"" default:"results" sep:"none" help:"${results_help} (default: ${default})."`
	Out     string   `default:"results" placeholder:"DIR" help:"${report_out_help} (default: ${default})."`
	Verbose bool     `help:"Also print the figures of every run."`
}

var reportHelp = helpTexts{
	"results_help":    "A results.json, or the folder that contains it. Give several to compare them",
	"report_out_help": "Folder for the report when several results are compared",
}

func (c *reportCmd) Run() error {
	return loadtest.Report(loadtest.ReportOptions{Paths: c.Results, Dir: c.Out, Out: os.Stdout, Verbose: c.Verbose})
}
