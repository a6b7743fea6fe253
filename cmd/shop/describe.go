package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"shop/loadtest/cluster"
)

// describe gives the lab some strategies as `shop strategies` prints them, which is all that it may know of them.
func describe(names []string) cluster.Strategies {
	var printed bytes.Buffer
	var all cluster.Strategies
	err := cmp.Or(printStrategies(&printed), json.Unmarshal(printed.Bytes(), &all))
	if err != nil {
		panic(err) // no input can cause it, only a change to one of the two types
	}
	return all.Where(func(s cluster.Strategy) bool { return slices.Contains(names, s.Name) })
}
