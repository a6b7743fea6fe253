package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/workload"
)

// Results are the contents of results.json.
type Results struct {
	// Path is the file that the results were read from, if any.
	Path    string    `json:"-"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Setup describes the hardware, the versions of the software, and the servers' durability settings.
	Setup []Fact `json:"setup"`
	// Workloads has the workload of the timed runs for each shape.
	Workloads []workload.Workload `json:"workloads,omitempty"`
	// RoundTrips has the measured round trip to each of the user's own servers, and to each server with an added delay.
	RoundTrips []RoundTrip `json:"round_trips,omitempty"`
	// Warnings are messages for the user, such as that a flag was ignored or that throughput could not be measured.
	Warnings []string `json:"warnings,omitempty"`
	// Strategies has a one-line description of each strategy that was run. Locks names each strategy's lock in a few
	// words. Both fields are stored with the runs, since a strategy can differ between releases.
	Strategies []Fact            `json:"strategies,omitempty"`
	Locks      []Fact            `json:"locks,omitempty"`
	Scenarios  []lab.Description `json:"scenarios"`
	Runs       []lab.Result      `json:"runs"`
}

// A Fact is a name with a text, such as a line of the setup or an entry of a legend.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func valueOf(facts []Fact, name string) string {
	i := indexOf(facts, name)
	if i >= 0 {
		return facts[i].Value
	}
	return ""
}

func indexOf(facts []Fact, name string) int {
	return slices.IndexFunc(facts, func(f Fact) bool { return f.Name == name })
}

// A RoundTrip is the median time of a trivial request to a server.
type RoundTrip struct {
	Server string  `json:"server"`
	Millis float64 `json:"ms"`
}

// NewRoundTrip returns a RoundTrip with microsecond precision, which a server on the same machine needs.
func NewRoundTrip(server string, took time.Duration) RoundTrip {
	return RoundTrip{Server: server, Millis: float64(took.Microseconds()) / 1000}
}

// DescribeRoundTrips lists the round trips in a phrase.
func (r Results) DescribeRoundTrips() string {
	var parts []string
	for _, trip := range r.RoundTrips {
		parts = append(parts, fmt.Sprintf("%.2f ms to %s", trip.Millis, trip.Server))
	}
	return strings.Join(parts, ", ")
}

// Machine describes the hardware that the lab ran on.
func (r Results) Machine() string {
	return cmp.Or(valueOf(r.Setup, "Machine"), valueOf(r.Setup, "Load generator"))
}

// UsedStrategy reports whether any instance in any run used the strategy.
func (r Results) UsedStrategy(strategy string) bool {
	hasStrategy := func(run lab.Result) bool { return slices.Contains(strategiesOf(run), strategy) }
	return slices.ContainsFunc(r.Runs, hasStrategy)
}

// strategiesOf returns the run's strategy, or several if its instances differ.
func strategiesOf(run lab.Result) []string { return strings.Split(run.Strategy, " + ") }

// Write saves results.json, results.md and report.html in dir.
func (r Results) Write(dir string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), append(text, '\n'), 0o644),
		Draw(r).Save(filepath.Join(dir, "report.html"), filepath.Join(dir, "results.md")))
}
