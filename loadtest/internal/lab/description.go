package lab

// A Column is the part of the table of results that a scenario's runs fill.
type Column string

// The runs of a scenario with no column go into the grid of faults.
const (
	SaleColumn       Column = "sale"
	ThroughputColumn Column = "throughput"
	FrozenColumn     Column = "frozen"
	// LoadTestColumn is for a sale whose speed is of interest too. Its runs fill SaleColumn and ThroughputColumn.
	LoadTestColumn Column = "loadtest"
	// OwnColumn is the column of each scenario of `shop check`. That command's table has no other kind of column.
	OwnColumn Column = "own"
)

// A Description is all that a page may know of a scenario. It is stored with the runs.
type Description struct {
	Name   string `json:"name"`
	About  string `json:"about"`
	Column Column `json:"column,omitempty"`
	// Bounds says how soon selling must resume, and how long buyers of other products may wait.
	Bounds string `json:"bounds,omitempty"`
	// Cause says why the holder's lease no longer kept others out, as a step of the story of an oversell.
	Cause string `json:"cause,omitempty"`
	// Page is where the manual explains the scenario's failures, as a path from the command's working folder.
	// Link leads there from the folder of the results.
	Page string `json:"page,omitempty"`
	Link string `json:"link,omitempty"`
}
