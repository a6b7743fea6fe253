package lab

// A Column is the part of the table of results that a scenario's runs fill.
type Column string

// The runs of a scenario with no column go into the grid of faults.
const (
	SaleColumn       Column = "sale"
	ThroughputColumn Column = "throughput"
	FrozenColumn     Column = "frozen"
	// LoadTestColumn is for a sale whose speed is of interest too. It fills the columns of both.
	LoadTestColumn Column = "loadtest"
	// OwnColumn is that of each scenario of `shop check`, whose table has nothing else.
	OwnColumn Column = "own"
)

// A Description is all that a page may know of a scenario. It is stored with the runs.
type Description struct {
	Name   string `json:"name"`
	About  string `json:"about"`
	Column Column `json:"column,omitempty"`
	// Bounds says how soon selling must resume, and what buyers of other products may suffer.
	Bounds string `json:"bounds,omitempty"`
	// Cause says why the holder's lease no longer kept others out, as a step of the story of an oversell.
	Cause string `json:"cause,omitempty"`
	// Page is where the manual explains the failures that it finds, as a path from the folder that the command ran in.
	// Link leads there from the folder of the results.
	Page string `json:"page,omitempty"`
	Link string `json:"link,omitempty"`
}
