package outside

import (
	"net/url"
	"slices"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/wire"
)

// A Scenario is a fault, to be tried at each step of an order.
type Scenario struct {
	Name, About string
	// section is the anchor in Page that explains the scenario's findings.
	section string
	// runOrder is the scenario's place in a check. Scenarios that find the most in the least time run first.
	runOrder int

	fault faultFunc
	// secondFault, if set, is tried at each step at which the first fault let B sell.
	secondFault faultFunc
	// stepless says that the scenario is a single trial, with its own stock.
	stepless bool
	// afterAnswer adds a trial at the moment after the order is answered.
	afterAnswer bool
	// needs, if set, is a protocol that an order must use. Otherwise the scenario is skipped with skipReason.
	needs      wire.Protocol
	skipReason string
}

// Page is the page of the manual that gives the causes and fixes of each scenario's findings.
const Page = "docs/1-learn/8-still-oversold.md"

// SaleScenario is the scenario with no fault at any step.
var SaleScenario = Scenario{
	Name: "sale", section: "oversold-in-a-rush", runOrder: 1, fault: (*trial).rush, stepless: true,
	About: "A rush of buyers, with each message to a server delayed by a few milliseconds.",
}

// Scenarios are in the order of the table's columns.
var Scenarios = []Scenario{
	SaleScenario,
	{
		Name: "slow", section: "oversold-after-a-slow-query", runOrder: 3, fault: (*trial).slow,
		About: "At each step of an order, that one message waits, as a slow query would, while another instance sells.",
	},
	{
		Name: "pause", section: "oversold-after-a-freeze", runOrder: 2, fault: (*trial).pause,
		secondFault: (*trial).pauseBoth,
		About: "At each step of an order, its instance is frozen while another sells. " +
			"Then again with the other held at the same step, and the frozen one let go first.",
	},
	{
		Name: "crash", section: "stuck-or-unsold-after-a-crash", runOrder: 4, fault: (*trial).crash,
		About: "At each step of an order, its instance is killed, and that message is lost.",
	},
	{
		Name: "failover", section: "oversold-after-a-redis-failover", runOrder: 5, fault: (*trial).failover,
		afterAnswer: true, needs: wire.Redis, skipReason: "an order sends nothing to the check's Redis",
		About: "At each step of an order, and after its answer, Redis fails over to a replica that was cut off " +
			"after the restock.",
	},
}

// Describe returns the description of the scenario that is stored with the results.
// fromHere and fromResults are the paths to Page from the working directory and from the results.
func (s Scenario) Describe(fromHere, fromResults string) lab.Description {
	link := url.URL{Path: fromResults, Fragment: s.section}
	return lab.Description{
		Name: s.Name, About: s.About, Column: lab.OwnColumn, Page: fromHere + "#" + s.section, Link: link.String(),
	}
}

// inRunOrder returns the scenarios sorted by runOrder.
func inRunOrder(scenarios []Scenario) []Scenario {
	return slices.SortedFunc(slices.Values(scenarios), func(a, b Scenario) int { return a.runOrder - b.runOrder })
}

// stepsOf lists the indexes of the steps to try. Writes come first, since most oversells are a stale write.
func (s *Service) stepsOf(scenario Scenario) []int {
	if scenario.stepless {
		return []int{len(s.steps)}
	}
	var writes, others []int
	for n, step := range s.steps {
		switch {
		case step.Message.Opens: // to stop here is the same as to stop at the next step
		case step.Message.Writes:
			writes = append(writes, n)
		default:
			others = append(others, n)
		}
	}
	if scenario.afterAnswer {
		others = append(others, len(s.steps))
	}
	return slices.Concat(writes, others)
}
