package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// A Plan is the part of a run that its seed determines. The seed does not determine how requests and faults interleave.
type Plan struct {
	Seed uint64 `json:"seed"`
	// Length is the duration of the period in which faults are injected.
	Length    time.Duration `json:"length"`
	Instances []Instance    `json:"instances"`
	// Work is the instances' SIMULATED_WORK. It lengthens critical sections, so that instances contend for locks.
	Work time.Duration `json:"work"`
	// Products begins with the ample product, which never sells out. All the others are scarce.
	Products []Product `json:"products"`
	// OpeningFault is injected before any buyer arrives, and before the other faults.
	OpeningFault Fault   `json:"prelude"`
	Faults       []Fault `json:"faults"`
}

// SKUs returns the SKUs of the plan's products.
func (p *Plan) SKUs() (skus []string) {
	for _, product := range p.Products {
		skus = append(skus, product.SKU)
	}
	return skus
}

// An Instance describes one `shop serve` process.
type Instance struct {
	Name     string `json:"name"`
	Strategy string `json:"strategy"`
	// Server is the lock server that the strategy needs, or empty.
	Server string `json:"server,omitzero"`
}

// A Product describes a product at its creation.
type Product struct {
	SKU   string `json:"sku"`
	Stock int64  `json:"stock"`
	// Limit, if set, is the most units that one customer may have. Group, if set, is the product's limit group.
	Limit int64  `json:"limit,omitzero"`
	Group string `json:"group,omitzero"`
}

// limitScope returns what the product's limit applies to: its limit group if it has one, or else its SKU.
func (p Product) limitScope() string { return cmp.Or(p.Group, p.SKU) }

// A FaultKind is a type of fault. Its value, followed by the fault's target, describes the fault to the user.
type FaultKind string

// The kinds of fault. Cutting a link closes its connections. Silencing a link delays its bytes until the fault ends.
const (
	FreezeInstance  FaultKind = "freeze instance"
	KillInstance    FaultKind = "kill instance"
	CutDatabase     FaultKind = "cut PostgreSQL off from"
	SilenceDatabase FaultKind = "silence PostgreSQL's link to"
	LoseReplies     FaultKind = "lose PostgreSQL's replies to"
	CutLock         FaultKind = "cut the lock server off from"
	SilenceLock     FaultKind = "silence the lock server's link to"
	FreezeServer    FaultKind = "freeze lock server"
	KillServer      FaultKind = "kill lock server"
	KillDatabase    FaultKind = "kill database"
	LockRow         FaultKind = "lock the row of"
)

// A Fault is a planned fault. A process that the fault kills is started again when the fault ends.
type Fault struct {
	Kind FaultKind `json:"kind"`
	// Target is the name of an instance or a lock server, "PostgreSQL", or a SKU.
	Target string `json:"target"`
	// The fault begins at the offset After, and lasts for the duration For. The offset counts from the arrival of the
	// first buyers, which follows the plan's OpeningFault.
	After time.Duration `json:"after"`
	For   time.Duration `json:"for"`
}

func (f Fault) String() string { return string(f.Kind) + " " + f.Target }

// Component names the process, link or row that the fault affects. Two faults on one component cannot be healed
// separately, so they must not overlap.
func (f Fault) Component() string {
	switch f.Kind {
	case CutDatabase, SilenceDatabase, LoseReplies:
		return f.Target + " to PostgreSQL"
	case CutLock, SilenceLock:
		return f.Target + " to its lock server"
	default:
		return f.Target
	}
}

// affects reports whether the fault disrupts something that the instance needs in order to sell the ample product.
func (f Fault) affects(i Instance) bool {
	return f.Kind == KillDatabase || f.Target == i.Name || f.Target == i.Server
}

const (
	// buyersPerSecond is the arrival rate. Each buyer makes about three requests.
	buyersPerSecond = 30
	// ampleSKU is a product that never sells out, and whose row no fault locks. So an instance that does not sell it
	// has stopped selling.
	ampleSKU = "ample"
	// meanFaultInterval is the mean time between the starts of two faults. Faults last longer than that on average, so
	// they overlap.
	meanFaultInterval = 1400 * time.Millisecond
)

// RandomPlan returns the plan for a seed. It chooses three instances from the candidates, and names those instances A,
// B and C.
func RandomPlan(seed uint64, length time.Duration, candidates []Instance) Plan {
	r := rand.New(rand.NewPCG(seed, 0))
	p := Plan{Seed: seed, Length: length, Work: pick[time.Duration](r, 0, 15, 30, 60) * time.Millisecond}

	// Every third seed gives all instances the same strategy, so that they contend for the same locks. The other seeds
	// mix as many strategies as they can. Instances with different strategies take different locks, so only PostgreSQL
	// prevents conflicting writes.
	drawn := r.Perm(len(candidates))
	if seed%3 == 0 {
		drawn = drawn[:1]
	}
	for i, name := range []string{"A", "B", "C"} {
		instance := candidates[drawn[i%len(drawn)]]
		instance.Name = name
		p.Instances = append(p.Instances, instance)
	}

	// Stocks are so small that products often sell out.
	// Only then can a unit be oversold, or a buyer be refused wrongly.
	p.Products = []Product{
		{SKU: ampleSKU, Stock: 2 * buyersPerSecond * int64(length/time.Second+60)},
		{SKU: "rare", Stock: 2},
		{SKU: "scarce", Stock: 6},
		{SKU: "limited", Stock: 6, Limit: 2},
		{SKU: "size-l", Stock: 4, Limit: 3, Group: "sizes"},
		{SKU: "size-m", Stock: 4, Limit: 2, Group: "sizes"},
		{SKU: "size-s", Stock: 4, Limit: 2, Group: "sizes"},
	}

	// The opening fault gives each run a commit whose outcome is unknown. It is injected before the buyers arrive,
	// because under contention PostgreSQL might refuse the write whose reply is to be lost.
	p.OpeningFault = Fault{Kind: LoseReplies, Target: p.Instances[1].Name, For: 100 * time.Millisecond}
	p.addRandomFaults(r)
	return p
}

func (p *Plan) addRandomFaults(r *rand.Rand) {
	// One fault lasts for most of the run, so a service that merely waits for faults to end exceeds Bounds.Outage.
	long := p.randomFault(r)
	for long.Kind == KillDatabase || long.Kind == KillServer || long.Kind == FreezeServer {
		long = p.randomFault(r)
	}
	long.After, long.For = between(r, p.Length/20, p.Length/4), p.Length*7/10

	// Random faults seldom cause a stale write. That needs an otherwise healthy holder that resumes after its lease has
	// expired, but before its requests have waited for LockWait. So every run has such a freeze, which begins before
	// the short faults.
	freeze := Fault{Kind: FreezeInstance, Target: p.Instances[0].Name, After: 300 * time.Millisecond}
	freeze.For = min(2700*time.Millisecond, p.Length-freeze.After)
	if long.Target == freeze.Target {
		freeze.Target = p.Instances[1].Name
	}
	p.Faults = []Fault{freeze, long}

	first, end := min(freeze.After+freeze.For, p.Length/4), p.Length*9/10
	for after := first; after < end; after += between(r, 0, 2*meanFaultInterval) {
		f := p.randomFault(r)
		// Some faults end within a lease of two seconds, and some outlast the lease.
		f.After, f.For = after, min(between(r, 200*time.Millisecond, 4*time.Second), p.Length-after)
		if f.Kind == KillDatabase { // Nothing is sold while PostgreSQL is down, so the fault is kept short.
			f.For /= 4
		}
		if !slices.ContainsFunc(p.Faults, f.conflictsWith) {
			p.Faults = append(p.Faults, f)
		}
	}
	slices.SortStableFunc(p.Faults, func(a, b Fault) int { return cmp.Compare(a.After, b.After) })
}

// conflictsWith reports whether two faults overlap on one component, or both kill PostgreSQL. A second kill would leave
// little time in which an instance is required to sell.
func (f Fault) conflictsWith(other Fault) bool {
	overlap := f.After < other.After+other.For && other.After < f.After+f.For
	return f.Component() == other.Component() && (overlap || f.Kind == KillDatabase)
}

// randomFault chooses the kind and the target of a fault. It never targets the last instance or its links. Without an
// instance that can sell, nobody would take over a frozen holder's lock, and no time would count toward Bounds.Outage.
func (p *Plan) randomFault(r *rand.Rand) Fault {
	i := pick(r, p.Instances[:len(p.Instances)-1]...)
	faults := []Fault{
		{Kind: FreezeInstance, Target: i.Name},
		{Kind: FreezeInstance, Target: i.Name},
		{Kind: KillInstance, Target: i.Name},
		{Kind: CutDatabase, Target: i.Name},
		{Kind: SilenceDatabase, Target: i.Name},
		{Kind: LoseReplies, Target: i.Name},
		{Kind: KillDatabase, Target: "PostgreSQL"},
		{Kind: LockRow, Target: pick(r, p.Products[1:]...).SKU},
	}
	if i.Server != "" {
		faults = append(faults,
			Fault{Kind: CutLock, Target: i.Name}, Fault{Kind: SilenceLock, Target: i.Name},
			Fault{Kind: FreezeServer, Target: i.Server}, Fault{Kind: KillServer, Target: i.Server})
	}
	return pick(r, faults...)
}

// pick returns a random argument. Repeating an argument makes it more likely.
func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

// between returns a random duration from least up to most, in whole milliseconds.
func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(r.Int64N(int64(most-least)))).Truncate(time.Millisecond)
}
