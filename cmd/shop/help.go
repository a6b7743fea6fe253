package main

import (
	"strings"

	"github.com/alecthomas/kong"

	"shop/loadtest"
)

// helpTexts maps a name to the text that replaces ${name} in a help tag. A struct tag cannot span lines, so each long
// help text is kept in a helpTexts beside its struct.
type helpTexts map[string]string

func allHelpTexts() []helpTexts {
	choices := helpTexts{
		"strategies":      strings.Join(strategyNames(anyStrategy), ", "),
		"scenarios":       strings.Join(loadtest.DemoScenarios(), ", "),
		"check_scenarios": strings.Join(loadtest.CheckScenarios(), ", "),
		"recipes":         strings.Join(recipeNames(), ", "),
	}
	return []helpTexts{
		choices,
		checkHelp,
		commandHelp,
		demoHelp,
		instanceSettingsHelp,
		loadtestHelp,
		lockServersHelp,
		pruneHelp,
		reportHelp,
		rolloutHelp,
		serveSettingsHelp,
		soakHelp,
		tlsFilesHelp,
		upHelp,
		workloadHelp,
	}
}

// insertHelpTexts replaces each ${name} in the help of the commands and flags.
//
// kong.Vars would give the same result, but kong scans every variable again for every flag. Those scans would take
// half of the program's start-up time.
func insertHelpTexts(parser *kong.Kong) error {
	var replacements []string
	for _, texts := range allHelpTexts() {
		for name, text := range texts {
			replacements = append(replacements, "${"+name+"}", text)
		}
	}
	replacer := strings.NewReplacer(replacements...)

	return kong.Visit(parser.Model.Node, func(node kong.Visitable, next kong.Next) error {
		switch node := node.(type) {
		case *kong.Node:
			node.Help = replacer.Replace(node.Help)
		case *kong.Value:
			node.Help = replacer.Replace(node.Help)
		}
		return next(nil)
	})
}
