package loadtest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"shop/loadtest/internal/report"
)

// Redraw prints a results.json, or the one in a folder, and draws its report beside it. It leaves the JSON as it is.
func Redraw(path string, out io.Writer) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "results.json")
	}
	results, err := report.Read(path)
	if err != nil {
		return err
	}
	if results.Strategies == nil {
		results.Strategies = describeStrategies(results.Runs)
	}
	// Another name gets another page, so that two results in one folder do not share one.
	page := strings.TrimSuffix(path, ".json") + ".html"
	if filepath.Base(path) == "results.json" {
		page = filepath.Join(filepath.Dir(path), "report.html")
	}
	if err := results.WritePage(page); err != nil {
		return err
	}
	results.Print(out)
	fmt.Fprintf(out, "\nThe report is %s.\n", page)
	return nil
}
