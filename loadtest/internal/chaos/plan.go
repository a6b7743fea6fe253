package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// A Plan is what a seed decides. The seed does not decide how requests and faults interleave.
type Plan struct {
	Seed uint64 `json:"seed"`
	// Length is the time in which faults are injected.
	Length    time.Duration `json:"length"`
	Instances []Instance    `json:"instances"`
	// Work is the SIMULATED_WORK, which makes critical sections overlap.
	Work     time.Duration `json:"work"`
	Products []Product     `json:"products"`
	// OpeningFault is injected before the buyers come and the other faults begin.
	OpeningFault Fault   `json:"prelude"`
	Faults       []Fault `json:"faults"`
}

// SKUs names the products.
func (p *Plan) SKUs() (skus []string) {
	for _, product := range p.Products {
		skus = append(skus, product.SKU)
	}
	return skus
}

// An Instance is one `shop serve`.
type Instance struct {
	Name     string `json:"name"`
	Strategy string `json:"strategy"`
	// Server is the lock server that its strategy needs, or empty.
	Server string `json:"server,omitzero"`
}

// A Product describes a product at its creation.
type Product struct {
	SKU   string `json:"sku"`
	Stock int64  `json:"stock"`
	Limit int64  `json:"limit,omitzero"`
	Group string `json:"group,omitzero"`
}

// countsUnder names the units that the product's limit counts.
func (p Product) countsUnder() string { return cmp.Or(p.Group, p.SKU) }

// A Kind is a way to harm a target.
type Kind string

// The kinds of fault. A cut link closes its connections. A silent link holds back their bytes until the fault ends.
const (
	FreezeInstance  Kind = "freeze instance"
	KillInstance    Kind = "kill instance"
	CutDatabase     Kind = "cut PostgreSQL off from"
	SilenceDatabase Kind = "silence PostgreSQL's link to"
	LoseReplies     Kind = "lose PostgreSQL's replies to"
	CutLock         Kind = "cut the lock server off from"
	SilenceLock     Kind = "silence the lock server's link to"
	FreezeServer    Kind = "freeze lock server"
	KillServer      Kind = "kill lock server"
	KillDatabase    Kind = "kill database"
	LockRow         Kind = "lock the row of"
)

// A Fault is a planned fault. A process that the fault kills is started again when the fault ends.
type Fault struct {
	Kind Kind `json:"kind"`
	// Target is an instance's name, a lock server, PostgreSQL or a SKU.
	Target string `json:"target"`
	// After is counted from the start of the run.
	After time.Duration `json:"after"`
	For   time.Duration `json:"for"`
}

func (f Fault) String() string { return string(f.Kind) + " " + f.Target }

// Part names the process, link or row that the fault affects.
// Two faults of one part cannot be healed separately, so they must not overlap.
func (f Fault) Part() string {
	switch f.Kind {
	case CutDatabase, SilenceDatabase, LoseReplies:
		return f.Target + " to PostgreSQL"
	case CutLock, SilenceLock:
		return f.Target + " to its lock server"
	default:
		return f.Target
	}
}

// touches reports whether the fault takes away something that the instance needs in order to sell the ample product.
func (f Fault) touches(i Instance) bool {
	return f.Kind == KillDatabase || f.Target == i.Name || f.Target == i.Server
}

const (
	// Rate is the buyers who arrive in a second. Each makes about three requests.
	Rate = 30
	// ample never sells out and its row is never locked, so an instance that does not sell ample has stopped selling.
	ample = "ample"
	// faultEvery is the mean time between two faults. Faults last longer than that on average, so they overlap.
	faultEvery = 1400 * time.Millisecond
)

// RandomPlan makes the plan of a seed. The instances are drawn from the candidates, whose names are not used.
func RandomPlan(seed uint64, length time.Duration, candidates []Instance) Plan {
	r := rand.New(rand.NewPCG(seed, 0))
	p := Plan{Seed: seed, Length: length, Work: pick[time.Duration](r, 0, 15, 30, 60) * time.Millisecond}

	// Every third seed has one strategy, so that instances wait for each other and not only for PostgreSQL.
	// The other seeds mix as many strategies as they can.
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
		{SKU: ample, Stock: 2 * Rate * int64(length/time.Second+60)},
		{SKU: "rare", Stock: 2},
		{SKU: "scarce", Stock: 6},
		{SKU: "limited", Stock: 6, Limit: 2},
		{SKU: "size-l", Stock: 4, Limit: 3, Group: "sizes"},
		{SKU: "size-m", Stock: 4, Limit: 2, Group: "sizes"},
		{SKU: "size-s", Stock: 4, Limit: 2, Group: "sizes"},
	}

	// Each run has a commit whose outcome is unknown. This fault comes before the buyers, because under
	// contention the write whose reply is lost might be refused anyway.
	p.OpeningFault = Fault{Kind: LoseReplies, Target: p.Instances[1].Name, For: 100 * time.Millisecond}
	p.drawFaults(r)
	return p
}

func (p *Plan) drawFaults(r *rand.Rand) {
	// One fault lasts for most of the run. A service that waits for its end then misses the bound on selling.
	long := p.drawFault(r)
	for long.Kind == KillDatabase || long.Kind == KillServer || long.Kind == FreezeServer {
		long = p.drawFault(r)
	}
	long.After, long.For = between(r, p.Length/20, p.Length/4), p.Length*7/10

	// Chance alone seldom makes a stale write. A stale write needs a healthy holder that wakes after its lease
	// has run out, and before its buyers' LockWait has. So each run opens with such a freeze, before the short faults.
	opening := Fault{Kind: FreezeInstance, Target: p.Instances[0].Name, After: 300 * time.Millisecond}
	opening.For = min(2700*time.Millisecond, p.Length-opening.After)
	if long.Target == opening.Target {
		opening.Target = p.Instances[1].Name
	}
	p.Faults = []Fault{opening, long}

	first, end := min(opening.After+opening.For, p.Length/4), p.Length*9/10
	for after := first; after < end; after += between(r, 0, 2*faultEvery) {
		f := p.drawFault(r)
		// Some faults end within a lease of two seconds, and some outlast the lease.
		f.After, f.For = after, min(between(r, 200*time.Millisecond, 4*time.Second), p.Length-after)
		if f.Kind == KillDatabase { // Nothing is sold while PostgreSQL is down, so the fault is kept short.
			f.For /= 4
		}
		if !slices.ContainsFunc(p.Faults, f.clashes) {
			p.Faults = append(p.Faults, f)
		}
	}
	slices.SortStableFunc(p.Faults, func(a, b Fault) int { return cmp.Compare(a.After, b.After) })
}

// clashes reports whether two faults overlap on one part, or both kill PostgreSQL.
// A second kill would leave little time in which an instance has to sell.
func (f Fault) clashes(other Fault) bool {
	overlap := f.After < other.After+other.For && other.After < f.After+f.For
	return f.Part() == other.Part() && (overlap || f.Kind == KillDatabase)
}

// drawFault spares the last instance and its links. Without an instance that can sell, nobody would overtake
// a frozen holder, and no time would count towards the bound on selling.
func (p *Plan) drawFault(r *rand.Rand) Fault {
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

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(r.Int64N(int64(most-least)))).Truncate(time.Millisecond)
}
