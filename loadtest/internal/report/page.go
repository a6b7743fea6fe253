package report

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"os"
	"regexp"
	"slices"

	"shop/loadtest/internal/check"
)

// The page has no script. A browser unfolds a section when a link leads into it, and prints only what is unfolded.
//
//go:embed page
var pageFiles embed.FS

var pageTemplate = template.Must(template.New("page.html").Funcs(template.FuncMap{
	"count": count, "rate": rate, "millis": millis, "plural": plural, "took": took,
	"int":     func(n int) string { return count(int64(n)) },
	"percent": func(part, whole float64) string { return fmt.Sprintf("%.1f", 100*part/max(whole, 1)) },
}).ParseFS(pageFiles, "page/*"))

func took(seconds float64) string {
	switch {
	case seconds < 1:
		return millis(1000 * seconds)
	case seconds < 100:
		return fmt.Sprintf("%.1f s", seconds)
	}
	return fmt.Sprintf("%.1f minutes", seconds/60)
}

// A page is the results, arranged for the template.
type page struct {
	Results
	Overview   overview
	Invariants []check.Invariant
	// HasLease says that the words lease and fencing token are used, and need explaining.
	HasLease bool
	Speeds   []speedChart
	// Featured is one oversell, and the same case with fencing on if that was run.
	Featured []*card
	Sections []section
}

type section struct {
	Scenario
	Cards []*card
}

// A fragment is a part of a sentence.
type fragment struct {
	Text       string
	IsStrategy bool
}

var wordOrGap = regexp.MustCompile(`[\w-]+|[^\w-]+`)

// Fragments is for the template.
func (p page) Fragments(sentence string) []fragment { return p.fragments(sentence) }

// fragments sets the names of strategies apart, since "none" and "local" would read as plain words.
func (r Results) fragments(sentence string) (fragments []fragment) {
	names := runs(r.Runs).strategies()
	for _, text := range wordOrGap.FindAllString(sentence, -1) {
		fragments = append(fragments, fragment{Text: text, IsStrategy: slices.Contains(names, text)})
	}
	return fragments
}

// A card is a run on the page.
type card struct {
	Run
	ID string
	// Back is the id of the part of the page that sums the run up.
	Back  string
	Chart *chart
	Story *explanation
	// OneOfShapes says that its scenario also ran with another shape.
	OneOfShapes bool
}

// Title is the label, with what it leaves unsaid.
func (c *card) Title() string {
	fenced := c.Case
	if c.Lease && c.Fencing {
		fenced.Strategy += ", fencing on"
	}
	if c.OneOfShapes {
		return c.Shape + ": " + fenced.Label()
	}
	return fenced.Label()
}

// marks tell the verdicts apart without their colours.
var marks = map[check.Verdict]string{check.Passed: "✓", check.Failed: "✗", check.Inconclusive: "?", check.Skipped: "–"}

// Mark is the sign of the run's verdict.
func (c *card) Mark() string { return marks[c.Verdict] }

// cards has one for each run, in the order of the scenarios.
func (r Results) cards() (cards []*card) {
	for _, scenario := range r.Scenarios {
		own := r.runsOf(scenario.Name)
		shapes := own.distinct(func(run Run) string { return run.Shape })
		for i, run := range own {
			cards = append(cards, &card{
				Run: run, ID: fmt.Sprintf("run-%s-%d", scenario.Name, i+1), Chart: chartOf(run), Story: explain(run, scenario),
				OneOfShapes: len(shapes) > 1,
			})
		}
	}
	return cards
}

func runsOn(cards []*card) (all runs) {
	for _, c := range cards {
		all = append(all, c.Run)
	}
	return all
}

// sections leave out the bounds of a scenario in which no run checked them.
func (r Results) sections(cards []*card) (sections []section) {
	for _, scenario := range r.Scenarios {
		s := section{Scenario: scenario, Cards: where(cards, func(c *card) bool { return c.Scenario == scenario.Name })}
		if !slices.ContainsFunc(s.Cards, func(c *card) bool { return checkedProgress(c.Run) }) {
			s.Bounds = ""
		}
		sections = append(sections, s)
	}
	return sections
}

func checkedProgress(r Run) bool {
	return !slices.Contains(r.Unchecked, check.Recovers.Number()) || !slices.Contains(r.Unchecked, check.KeepsSelling.Number())
}

// WritePage saves the report as one file of HTML.
func (r Results) WritePage(path string) error {
	cards := r.cards()
	p := page{Results: r, Overview: r.overview(cards), Invariants: check.Invariants, Sections: r.sections(cards)}
	p.HasLease = slices.ContainsFunc(r.Runs, func(run Run) bool { return run.Lease })
	p.Speeds = r.speedCharts(where(cards, func(c *card) bool { return c.Scenario == "throughput" }))
	p.Featured = feature(where(cards, func(c *card) bool { return c.Scenario != "throughput" }))
	var out bytes.Buffer
	if err := pageTemplate.Execute(&out, p); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}

// feature prefers a lease's oversell to a control's, and one that a single stale write explains.
func feature(cards []*card) []*card {
	told := slices.DeleteFunc(slices.Clone(cards), func(c *card) bool { return c.Story == nil || c.Oversold == 0 })
	if len(told) == 0 {
		return nil
	}
	broken := told[0]
	for _, prefer := range []func(*card) bool{
		func(c *card) bool { return c.Lease },
		func(c *card) bool { return c.Lease && c.Account != nil && c.Account.Writes == 1 },
	} {
		if i := slices.IndexFunc(told, prefer); i >= 0 {
			broken = told[i]
		}
	}
	twin := slices.IndexFunc(cards, func(c *card) bool {
		return c.Story != nil && c.Fencing && c.Scenario == broken.Scenario && c.Strategy == broken.Strategy && c.Renew == broken.Renew
	})
	if twin < 0 || broken.Fencing {
		return []*card{broken}
	}
	return []*card{broken, cards[twin]}
}

// worstCard is the card of the worst of some runs.
func worstCard(cards []*card) *card {
	badness := func(c *card) []int64 {
		flag := map[bool]int64{true: 1}
		return []int64{flag[c.Surprise()], flag[c.Verdict == check.Failed], c.Oversold, flag[c.Verdict != check.Skipped]}
	}
	return slices.MaxFunc(cards, func(a, b *card) int { return slices.Compare(badness(a), badness(b)) })
}

// Outcome is for the template.
func (c *card) Outcome() string { return Outcome(c.Run) }

// Breaches is for the template.
func (c *card) Breaches() []string { return Breaches(c.Run) }

// Remarks is for the template.
func (c *card) Remarks() []string { return Remarks(c.Run) }
