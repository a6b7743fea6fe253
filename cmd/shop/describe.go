package main

import (
	"bytes"
	"encoding/json"
	"slices"

	"shop/loadtest/cluster"
)

// describeStrategies returns the named strategies in the lab's own type.
// The conversion uses the JSON that `shop strategies` prints, because the lab may depend only on that JSON.
func describeStrategies(names []string) cluster.Strategies {
	// No input can cause either panic. Only a change to one of the two types can.
	var printed bytes.Buffer
	if err := printStrategies(&printed); err != nil {
		panic(err)
	}
	var all cluster.Strategies
	if err := json.Unmarshal(printed.Bytes(), &all); err != nil {
		panic(err)
	}
	return all.Where(func(s cluster.Strategy) bool { return slices.Contains(names, s.Name) })
}
