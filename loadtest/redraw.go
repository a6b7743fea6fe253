package loadtest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"shop/loadtest/internal/report"
)

// Redraw prints a results.json, or the one in a folder, and writes its report and its Markdown beside it. It leaves the JSON as it is.
func Redraw(path string, out io.Writer, verbose bool) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "results.json")
	}
	results, err := report.Read(path)
	if err != nil {
		return err
	}
	// Another name gets other files, so that two results in one folder do not share them.
	stem := strings.TrimSuffix(path, ".json")
	page, markdown := stem+".html", stem+".md"
	if filepath.Base(path) == "results.json" {
		page = filepath.Join(filepath.Dir(path), "report.html")
	}
	if err := errors.Join(results.WritePage(page), results.WriteMarkdown(markdown)); err != nil {
		return err
	}
	results.Print(out, verbose)
	fmt.Fprintf(out, "\nThe report, with %s beside it: %s\n", filepath.Base(markdown), page)
	return nil
}
