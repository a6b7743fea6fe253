package loadtest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"shop/loadtest/internal/report"
)

// ReportOptions are the arguments of `shop report`.
type ReportOptions struct {
	// Paths are results.json files, or folders that have one.
	Paths []string
	// Dir receives the files of a comparison. The files for a single input are written beside that input.
	Dir     string
	Out     io.Writer
	Verbose bool
}

// Report prints stored results, and writes their HTML page and their Markdown. Several inputs are shown as one
// comparison. The JSON files are not modified.
func Report(o ReportOptions) error {
	var all []report.Results
	for _, path := range o.Paths {
		results, err := report.Read(path)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w. Name a folder that contains results.json; each load test has its own folder", err)
		}
		if err != nil {
			return err
		}
		all = append(all, results)
	}
	page, markdown := reportPaths(all[0].Path)
	if len(all) > 1 {
		err := o.prepareDir(all)
		if err != nil {
			return err
		}
		page, markdown = reportPaths(filepath.Join(o.Dir, comparisonStem))
	}
	drawing := report.Draw(all...)
	err := drawing.Save(page, markdown)
	if err != nil {
		return err
	}
	drawing.Print(o.Out, o.Verbose)
	fmt.Fprintf(o.Out, "\nThe report, with %s beside it: %s\n", filepath.Base(markdown), page)
	return nil
}

// comparisonStem is the name of a comparison's files, without their extension.
const comparisonStem = "comparison"

// prepareDir makes the folder of a comparison. It fails if the comparison would overwrite the report of an input.
func (o ReportOptions) prepareDir(all []report.Results) error {
	if err := os.MkdirAll(o.Dir, 0o755); err != nil {
		return err
	}
	dir, err := os.Stat(o.Dir)
	if err != nil {
		return err
	}
	for _, results := range all {
		inputDir, err := os.Stat(filepath.Dir(results.Path))
		if err != nil {
			return err
		}
		name := filepath.Base(results.Path)
		if os.SameFile(dir, inputDir) && strings.TrimSuffix(name, filepath.Ext(name)) == comparisonStem {
			return fmt.Errorf("the comparison would replace the report of %s; name another folder with --out",
				results.Path)
		}
	}
	return nil
}

// reportPaths returns the paths of the HTML page and the Markdown for the results at path. Each JSON file in a folder
// gets its own pair.
func reportPaths(path string) (page, markdown string) {
	stem := strings.TrimSuffix(path, ".json")
	if filepath.Base(path) == "results.json" {
		return filepath.Join(filepath.Dir(path), "report.html"), stem + ".md"
	}
	return stem + ".html", stem + ".md"
}
