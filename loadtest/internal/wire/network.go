package wire

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

// maxObservations limits the recorded messages, because a client may poll for a long time. The earliest are kept.
const maxObservations = 20_000

// A Network is the set of proxies between one instance and its servers.
type Network struct {
	mu sync.Mutex
	// changed wakes the blocked messages whenever a rule or a connection changes.
	changed     sync.Cond
	proxies     []*proxy
	connections map[*connection]bool

	observations []*Observation
	// counts has the number of requests of each shape since ResetObservations. It is indexed by a Step whose Nth is 0.
	counts map[Step]int
	rules  rules
}

// rules determine which messages are blocked or delayed. The zero value lets all messages through.
type rules struct {
	// stepToHold is the step to block. When it arrives, reached is closed and heldConnection is set.
	stepToHold     Step
	reached        chan struct{}
	heldConnection *connection
	// isStalled blocks every message and reply. stalledServer blocks those of one server, except for exemptSteps.
	isStalled     bool
	stalledServer string
	exemptSteps   []Step
	// maxDelay is the upper limit of each message's random delay.
	maxDelay time.Duration
}

// NewNetwork returns a network with no proxies. The caller closes it.
func NewNetwork() *Network {
	n := &Network{connections: map[*connection]bool{}, counts: map[Step]int{}}
	n.changed.L = &n.mu
	return n
}

// update makes a change under the mutex, and wakes the blocked messages.
func (n *Network) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
}

// AddProxy starts a proxy on the loopback interface for the server at target, and returns the proxy's address. server
// is the name by which steps and other methods refer to that server.
func (n *Network) AddProxy(ctx context.Context, server string, protocol Protocol, target string) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	p := &proxy{network: n, server: server, protocol: protocol, listener: listener, target: target}
	n.update(func() { n.proxies = append(n.proxies, p) })
	go p.accept()
	return listener.Addr().String(), nil
}

// Close stops the proxies and closes their connections.
func (n *Network) Close() {
	n.update(func() {
		for _, p := range n.proxies {
			_ = p.listener.Close()
			p.target = ""
		}
	})
	n.Cut()
}

// ResetObservations discards the recorded messages, and restarts the numbering of steps.
func (n *Network) ResetObservations() {
	n.update(func() {
		n.observations = nil
		n.counts = map[Step]int{}
	})
}

// Observations returns the messages since ResetObservations, in their order of arrival.
func (n *Network) Observations() []Observation {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := make([]Observation, len(n.observations))
	for i, s := range n.observations {
		all[i] = *s
	}
	return all
}

// Hold blocks a step until Release, along with every later message on the same connection. The returned channel is
// closed when the step arrives.
func (n *Network) Hold(step Step) <-chan struct{} {
	reached := make(chan struct{})
	n.update(func() { n.rules.stepToHold, n.rules.reached = step, reached })
	return reached
}

// Stall blocks every message and every reply until Release.
func (n *Network) Stall() { n.update(func() { n.rules.isStalled = true }) }

// StallServer blocks the messages and replies of one server until Release, except for the given steps and their
// replies.
func (n *Network) StallServer(server string, except ...Step) {
	n.update(func() {
		n.rules.stalledServer, n.rules.exemptSteps = server, except
		for c := range n.connections {
			c.isExempt = false
		}
	})
}

// Delay delays each message by a random time of up to limit, until Release.
func (n *Network) Delay(limit time.Duration) { n.update(func() { n.rules.maxDelay = limit }) }

// Release removes every rule, so that all waiting messages are sent.
func (n *Network) Release() { n.update(func() { n.rules = rules{} }) }

// Cut closes every connection. Blocked messages are lost.
func (n *Network) Cut() {
	n.update(func() { n.cutWhere(func(*connection) bool { return true }) })
}

// Redirect points a server's proxy to another address, and closes the connections to the old address.
func (n *Network) Redirect(server, target string) {
	n.update(func() {
		for _, p := range n.proxies {
			if p.server == server {
				p.target = target
			}
		}
		n.cutWhere(func(c *connection) bool { return c.proxy.server == server })
	})
}

func (n *Network) cutWhere(chosen func(*connection) bool) {
	for c := range n.connections {
		if chosen(c) {
			c.isCut = true
			_ = c.client.Close()
			_ = c.server.Close()
		}
	}
}

func (n *Network) targetOf(p *proxy) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return p.target
}

// register adds a connection. It returns false if the proxy was redirected or closed during the dial to target.
func (n *Network) register(c *connection, target string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.proxy.target != target {
		return false
	}
	n.connections[c] = true
	return true
}

func (n *Network) unregister(c *connection) {
	n.update(func() {
		c.isCut = true
		delete(n.connections, c)
	})
}

// admitRequest records the requests and blocks for as long as the rules require. It returns false if the connection was
// cut meanwhile.
func (n *Network) admitRequest(c *connection, requests []Message) bool {
	n.mu.Lock()
	steps := n.observe(c, requests)
	// An exempt step may need a new connection. That connection's login is not a step, and must pass too.
	isExempt := func() bool {
		isExemptStep := func(step Step) bool { return slices.Contains(n.rules.exemptSteps, step) }
		return n.rules.exemptSteps != nil && (steps == nil || slices.ContainsFunc(steps, isExemptStep))
	}
	isBlocked := func() bool {
		serverIsStalled := n.rules.stalledServer == c.proxy.server
		return n.rules.heldConnection == c || n.rules.isStalled || serverIsStalled && !isExempt()
	}
	for !c.isCut && isBlocked() {
		n.changed.Wait()
	}
	if !c.isExempt && isExempt() {
		c.isExempt = true
		n.changed.Broadcast()
	}
	maxDelay, isOpen := n.rules.maxDelay, !c.isCut
	n.mu.Unlock()

	if maxDelay > 0 && len(requests) > 0 {
		time.Sleep(rand.N(maxDelay))
	}
	return isOpen
}

// observe records requests that arrived together as one message, and returns their steps. If one of them is the step to
// hold, it marks the connection as held. The caller must hold the mutex.
func (n *Network) observe(c *connection, requests []Message) (steps []Step) {
	if len(requests) == 0 {
		return nil
	}
	for _, r := range requests {
		step := Step{Server: c.proxy.server, Shape: r.shape}
		n.counts[step]++
		step.Nth = n.counts[step]
		steps = append(steps, step)
	}

	c.unanswered = &Observation{
		Steps:    steps,
		MainStep: slices.MaxFunc(steps, func(a, b Step) int { return len(a.Shape) - len(b.Shape) }),
		Message:  mergeRequests(requests),
		Protocol: c.proxy.protocol,
		Sent:     time.Now(),
	}
	if len(n.observations) < maxObservations {
		n.observations = append(n.observations, c.unanswered)
	}
	if n.rules.heldConnection == nil && slices.Contains(steps, n.rules.stepToHold) {
		n.rules.heldConnection = c
		close(n.rules.reached)
	}
	return steps
}

// admitReply records the time of a reply and blocks for as long as the rules require. It returns false if the
// connection was cut meanwhile.
func (n *Network) admitReply(c *connection) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.unanswered != nil && n.rules.heldConnection != c {
		c.unanswered.Answered = time.Now()
		c.unanswered = nil
	}
	for !c.isCut && (n.rules.isStalled || n.rules.stalledServer == c.proxy.server && !c.isExempt) {
		n.changed.Wait()
	}
	return !c.isCut
}
