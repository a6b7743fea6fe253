package lab

// A Column names the part of the report's main table that shows a scenario's runs.
type Column string

// The columns. The runs of a scenario with no column appear in the report's fault table instead.
const (
	SaleColumn       Column = "sale"
	ThroughputColumn Column = "throughput"
	FrozenColumn     Column = "frozen"
	// LoadTestColumn is for `shop loadtest`, whose one run appears in both SaleColumn and ThroughputColumn.
	LoadTestColumn Column = "loadtest"
	// CheckColumn is for the scenarios of `shop check`, each of which gets a separate column.
	CheckColumn Column = "own"
)

// A Description has everything that the report needs to know about a scenario. It is stored with the results.
type Description struct {
	Name   string `json:"name"`
	About  string `json:"about"`
	Column Column `json:"column,omitempty"`
	// Bounds states the scenario's requirements on selling and recovery in sentences, such as how soon selling must
	// resume and how long buyers of other products may wait.
	Bounds string `json:"bounds,omitempty"`
	// Cause explains why the holder's lease stopped excluding other instances. In the story of an oversell, this text
	// follows a sentence about the holder, so the text may call the holder "it".
	Cause string `json:"cause,omitempty"`
	// Page is the path of the manual's page on the scenario's failures, relative to the command's working folder. Link
	// points to the same page, relative to the folder of the results.
	Page string `json:"page,omitempty"`
	Link string `json:"link,omitempty"`
}
