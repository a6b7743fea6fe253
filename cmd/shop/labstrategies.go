package main

import (
	"bytes"
	"encoding/json"
	"slices"

	"shop/loadtest/cluster"
)

// labStrategies returns the named strategies as the lab's own type.
// The lab does not import the service, and knows the strategies only from the JSON that `shop strategies` prints. So
// the conversion goes through that JSON.
func labStrategies(names []string) cluster.Strategies {
	// These panics do not depend on user input. They can occur only if the two types become incompatible.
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
