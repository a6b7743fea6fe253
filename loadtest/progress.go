package loadtest

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/scenario"
)

// barWidth is the number of dots in the line of a finished stage.
const barWidth = 50

// progress shows a demo's runs as they end. It prints a line of dots for each stage, or with Verbose a line for each
// run. It never moves the cursor, so its output is also readable in a log file.
type progress struct {
	Output
	// total is the number of jobs.
	total int

	mu       sync.Mutex
	finished int
	// stages are the stages whose line is not complete. The first one has the current line.
	stages []stage
	// dots counts the dots on the current line.
	dots int
	// began is when the current line was started.
	began time.Time
}

// A stage is a sequence of consecutive jobs that have the same title.
type stage struct {
	title string
	// runs is the number of the stage's runs, and finished is how many of them have ended.
	runs, finished int
}

// stageTitle returns the title of the stage that a job belongs to.
func stageTitle(j scenario.Job) string { return cmp.Or(j.Scenario.Title, "Other scenarios") }

func newProgress(o Output, jobs []scenario.Job) *progress {
	p := &progress{Output: o, total: len(jobs)}
	if o.Verbose {
		return p
	}
	for i, j := range jobs {
		if i == 0 || stageTitle(jobs[i-1]) != stageTitle(j) {
			p.stages = append(p.stages, stage{title: stageTitle(j)})
		}
		p.stages[len(p.stages)-1].runs++
	}
	p.beginLine()
	return p
}

func (p *progress) beginLine() {
	p.dots = 0
	p.began = time.Now()
	if len(p.stages) > 0 {
		fmt.Fprintf(p.Progress, "%-15s %8s ", p.stages[0].title, english.Plural(p.stages[0].runs, "run", ""))
	}
}

func (p *progress) recordFinished(j scenario.Job, run lab.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished++
	if p.Verbose {
		fmt.Fprintf(p.Progress, "[%*d/%d] %-19s %-38s %s\n",
			len(fmt.Sprint(p.total)), p.finished, p.total, jobTitle(j), j.Label(), report.Outcome(run))
	}
	for i := range p.stages {
		if p.stages[i].title == stageTitle(j) {
			p.stages[i].finished++
		}
	}
	p.printDots()
}

// printDots brings the current line up to date. Runs with faults overlap, so later stages may have finished already,
// and their lines are then printed too.
func (p *progress) printDots() {
	for len(p.stages) > 0 {
		current := p.stages[0]
		dots := barWidth * current.finished / current.runs
		fmt.Fprint(p.Progress, strings.Repeat(".", dots-p.dots))
		p.dots = dots
		if current.finished < current.runs {
			return
		}
		fmt.Fprintf(p.Progress, " %.0f s\n", time.Since(p.began).Seconds())
		p.stages = p.stages[1:]
		p.beginLine()
	}
}

// close ends the line of a stage that was interrupted.
func (p *progress) close() {
	if len(p.stages) > 0 {
		fmt.Fprintln(p.Progress)
	}
}

func jobTitle(j scenario.Job) string {
	if j.Scenario.TakesWorkload {
		return j.Scenario.Name + ", " + j.Shape
	}
	return j.Scenario.Name
}
