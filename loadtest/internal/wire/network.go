package wire

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

// maxObservations bounds the log since Watch, because a client may poll for a long time. The earliest are kept.
const maxObservations = 20_000

// A Network is all the proxies of one instance.
type Network struct {
	mu sync.Mutex
	// changed wakes the messages that wait, whenever a rule or a connection has changed.
	changed     sync.Cond
	proxies     []*proxy
	connections map[*connection]bool

	observations []*Observation
	// counts holds the number of requests of each shape since Watch. It is indexed by a Step whose Nth is 0.
	counts map[Step]int
	rules  rules
}

// rules say which messages wait. The zero value passes them all.
type rules struct {
	// hold is the step to stop. reached closes when that step arrives, and held is then the step's connection.
	hold    Step
	reached chan struct{}
	held    *connection
	// stalled stops every message and reply. stalledServer does so for one server, apart from the steps in except.
	stalled       bool
	stalledServer string
	except        []Step
	// jitter is the most by which a message is delayed.
	jitter time.Duration
}

// NewNetwork returns a network with no proxies. The caller closes it.
func NewNetwork() *Network {
	n := &Network{connections: map[*connection]bool{}, counts: map[Step]int{}}
	n.changed.L = &n.mu
	return n
}

func (n *Network) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
}

// Add starts a proxy on loopback for the server at target, and returns its address.
func (n *Network) Add(ctx context.Context, server string, protocol Protocol, target string) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	p := &proxy{network: n, server: server, protocol: protocol, listener: listener, target: target}
	n.update(func() { n.proxies = append(n.proxies, p) })
	go p.accept()
	return listener.Addr().String(), nil
}

// Close ends the proxies and their connections.
func (n *Network) Close() {
	n.update(func() {
		for _, p := range n.proxies {
			_ = p.listener.Close()
			p.target = ""
		}
	})
	n.Cut()
}

// Watch forgets the messages so far, so that steps are counted from now on.
func (n *Network) Watch() {
	n.update(func() {
		n.observations = nil
		n.counts = map[Step]int{}
	})
}

// Observations lists the messages since Watch, in the order in which they came.
func (n *Network) Observations() []Observation {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := make([]Observation, len(n.observations))
	for i, s := range n.observations {
		all[i] = *s
	}
	return all
}

// Hold makes a step wait until Release, along with every later message on the same connection.
// The returned channel closes when the step arrives.
func (n *Network) Hold(step Step) <-chan struct{} {
	reached := make(chan struct{})
	n.update(func() { n.rules.hold, n.rules.reached = step, reached })
	return reached
}

// Stall makes every message and every reply wait until Release.
func (n *Network) Stall() { n.update(func() { n.rules.stalled = true }) }

// StallServer is Stall for one server, except for some steps and the replies to them.
func (n *Network) StallServer(server string, except ...Step) {
	n.update(func() {
		n.rules.stalledServer, n.rules.except = server, except
		for c := range n.connections {
			c.exempt = false
		}
	})
}

// Delay holds each message back for a random time of up to most, until Release.
func (n *Network) Delay(most time.Duration) { n.update(func() { n.rules.jitter = most }) }

// Release removes every rule, so that all waiting messages are sent.
func (n *Network) Release() { n.update(func() { n.rules = rules{} }) }

// Cut closes every connection. What was waiting on them is lost.
func (n *Network) Cut() {
	n.update(func() { n.cutWhere(func(*connection) bool { return true }) })
}

// Move points a server's proxy to another address, and cuts the connections to the old address.
func (n *Network) Move(server, target string) {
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
			c.cut = true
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

// adopt registers a connection. It returns false if the proxy was moved while the connection was being made.
func (n *Network) adopt(c *connection, target string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.proxy.target != target {
		return false
	}
	n.connections[c] = true
	return true
}

func (n *Network) forget(c *connection) {
	n.update(func() {
		c.cut = true
		delete(n.connections, c)
	})
}

// admitRequest blocks for as long as the rules ask, and reports whether the bytes are still to be sent.
func (n *Network) admitRequest(c *connection, requests []Message) bool {
	n.mu.Lock()
	steps := n.note(c, requests)
	// An excepted step may need a new connection. That connection's login is not a step, and must pass too.
	isExempt := func() bool {
		excepted := func(step Step) bool { return slices.Contains(n.rules.except, step) }
		return n.rules.except != nil && (steps == nil || slices.ContainsFunc(steps, excepted))
	}
	for !c.cut && (n.rules.held == c || n.rules.stalled || n.rules.stalledServer == c.proxy.server && !isExempt()) {
		n.changed.Wait()
	}
	if !c.exempt && isExempt() {
		c.exempt = true
		n.changed.Broadcast()
	}
	jitter, open := n.rules.jitter, !c.cut
	n.mu.Unlock()

	if jitter > 0 && len(requests) > 0 {
		time.Sleep(rand.N(jitter))
	}
	return open
}

// note logs the message that some requests make up, and holds its connection if one of them is the step to stop.
func (n *Network) note(c *connection, requests []Message) (steps []Step) {
	if len(requests) == 0 {
		return nil
	}
	for _, r := range requests {
		step := Step{Server: c.proxy.server, Shape: r.shape}
		n.counts[step]++
		step.Nth = n.counts[step]
		steps = append(steps, step)
	}

	c.awaiting = &Observation{
		Steps:    steps,
		Step:     slices.MaxFunc(steps, func(a, b Step) int { return len(a.Shape) - len(b.Shape) }),
		Message:  join(requests),
		Protocol: c.proxy.protocol,
		Sent:     time.Now(),
	}
	if len(n.observations) < maxObservations {
		n.observations = append(n.observations, c.awaiting)
	}
	if n.rules.held == nil && slices.Contains(steps, n.rules.hold) {
		n.rules.held = c
		close(n.rules.reached)
	}
	return steps
}

func (n *Network) admitReply(c *connection) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.awaiting != nil && n.rules.held != c {
		c.awaiting.Answered = time.Now()
		c.awaiting = nil
	}
	for !c.cut && (n.rules.stalled || n.rules.stalledServer == c.proxy.server && !c.exempt) {
		n.changed.Wait()
	}
	return !c.cut
}
