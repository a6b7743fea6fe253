package outside

import (
	"net/url"
	"slices"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/wire"
)

// A Scenario is a fault to try at each step of an order, or, for SaleScenario, a single rush of buyers. About describes
// the scenario to the user.
type Scenario struct {
	Name, About string
	// section is the anchor in ManualPage that explains the scenario's findings.
	section string
	// runOrder is the scenario's position in a check. Scenarios that find the most bugs in the least time run first.
	runOrder int

	fault faultFunc
	// secondFault, if set, is tried at each step at which the first fault let B sell.
	secondFault faultFunc
	// isRush says that the scenario is a single trial with many buyers, which stops no order at any step.
	isRush bool
	// triesAfterAnswer adds a trial whose fault comes just after the order is answered.
	triesAfterAnswer bool
	// If skipReason is set, the scenario is skipped with that reason unless an order uses requiredProtocol.
	requiredProtocol wire.Protocol
	skipReason       string
}

// ManualPage is the page of the manual that gives the causes and fixes of each scenario's findings.
const ManualPage = "docs/1-learn/8-still-oversold.md"

// SaleScenario is the scenario with no fault at any step.
var SaleScenario = Scenario{
	Name: "sale", section: "oversold-in-a-rush", runOrder: 1, fault: (*trial).rush, isRush: true,
	About: "A rush of buyers, with each message to a server delayed by a few milliseconds.",
}

// Scenarios are in the order of their columns in the table of results.
var Scenarios = []Scenario{
	SaleScenario,
	{
		Name: "slow", section: "oversold-after-a-slow-query", runOrder: 3, fault: (*trial).slowMessage,
		About: "At each step of an order, that message is delayed, like a slow query, while another instance sells.",
	},
	{
		Name: "pause", section: "oversold-after-a-freeze", runOrder: 2, fault: (*trial).pauseA,
		secondFault: (*trial).pauseBoth,
		About: "At each step of an order, its instance is frozen while another sells. " +
			"In a second trial, the other instance is stopped at the same step, and the frozen one resumes first.",
	},
	{
		Name: "crash", section: "stuck-or-unsold-after-a-crash", runOrder: 4, fault: (*trial).crash,
		About: "At each step of an order, its instance is killed, and that message is lost.",
	},
	{
		Name: "failover", section: "oversold-after-a-redis-failover", runOrder: 5, fault: (*trial).failover,
		triesAfterAnswer: true, requiredProtocol: wire.Redis, skipReason: "an order sends nothing to the check's Redis",
		About: "At each step of an order, and after its answer, Redis fails over to a replica that was cut off " +
			"after the restock.",
	},
}

// Describe returns the scenario's description, which is stored with the results. fromHere is the path to ManualPage
// from the working directory, and fromResults the path from the directory of the results.
func (s Scenario) Describe(fromHere, fromResults string) lab.Description {
	link := url.URL{Path: fromResults, Fragment: s.section}
	return lab.Description{
		Name: s.Name, About: s.About, Column: lab.CheckColumn, Page: fromHere + "#" + s.section, Link: link.String(),
	}
}

// inRunOrder returns the scenarios sorted by runOrder.
func inRunOrder(scenarios []Scenario) []Scenario {
	return slices.SortedFunc(slices.Values(scenarios), func(a, b Scenario) int { return a.runOrder - b.runOrder })
}

// stepsToTry lists the indexes of the steps to try. Writes come first, since most oversells are a stale write. The
// index len(s.steps) means that no step is held.
func (s *Service) stepsToTry(scenario Scenario) []int {
	if scenario.isRush {
		return []int{len(s.steps)}
	}
	var writes, others []int
	for n, step := range s.steps {
		switch {
		case step.Message.IsBegin: // Stopping at a BEGIN is equivalent to stopping at the next step.
		case step.Message.IsWrite:
			writes = append(writes, n)
		default:
			others = append(others, n)
		}
	}
	if scenario.triesAfterAnswer {
		others = append(others, len(s.steps))
	}
	return slices.Concat(writes, others)
}
