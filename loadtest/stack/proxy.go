package stack

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A LinkState is the state of the network that a Proxy simulates.
type LinkState int

const (
	// Up forwards everything.
	Up LinkState = iota
	// Stalled simulates a partition. Bytes are held back, and are delivered late if the link comes up again.
	Stalled
	// DropReplies forwards requests but not replies. A connection that has lost a reply is closed at the next change
	// of state.
	DropReplies
	// Down closes the existing connections, and closes each new one immediately.
	Down
)

// A Proxy forwards loopback TCP connections to one server, and can inject network faults.
type Proxy struct {
	// Addr is the address on which the proxy listens.
	Addr string

	target         atomic.Pointer[string]
	listener       net.Listener
	bytesReceived  atomic.Int64
	delay          atomic.Int64 // a time.Duration
	blackholeCalls atomic.Int64 // counts the calls of BlackholeOpenConnections
	running        sync.WaitGroup

	mu    sync.Mutex
	state LinkState
	// changed is closed and replaced each time state is set.
	changed chan struct{}
	// trigger, if set, is the text that DropRepliesAfter is waiting to see in a request.
	trigger []byte
}

// NewProxy starts a proxy to target.
func NewProxy(ctx context.Context, target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), listener: listener, changed: make(chan struct{})}
	p.Redirect(target)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Set changes the state of the link, for both open and future connections.
func (p *Proxy) Set(state LinkState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLocked(state)
}

// setLocked is Set for a caller that holds p.mu.
func (p *Proxy) setLocked(state LinkState) {
	p.state, p.trigger = state, nil
	close(p.changed)
	p.changed = make(chan struct{})
}

// DropRepliesAfter makes the proxy switch to DropReplies just before it forwards a request that contains text, so that
// the request takes effect but its reply is lost. The returned channel is closed at that switch. If Set is called
// before the request arrives, it cancels the switch and closes the channel.
func (p *Proxy) DropRepliesAfter(text string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger = []byte(text)
	return p.changed
}

func (p *Proxy) lookForTrigger(request []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trigger != nil && bytes.Contains(request, p.trigger) {
		p.setLocked(DropReplies)
	}
}

// Redirect sends future connections to target, as when an address moves to another host. Open connections are kept.
func (p *Proxy) Redirect(target string) { p.target.Store(&target) }

// BlackholeOpenConnections discards all further bytes on the open connections without closing them, like a firewall
// that has lost its connection table. New connections work normally.
func (p *Proxy) BlackholeOpenConnections() { p.blackholeCalls.Add(1) }

// SetDelay sets the latency that is added to every round trip.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// BytesReceived returns the number of bytes that the proxy has received, from clients and from the server.
func (p *Proxy) BytesReceived() int64 { return p.bytesReceived.Load() }

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Set(Down)
	p.running.Wait()
}

func (p *Proxy) currentState() (LinkState, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state, p.changed
}

func (p *Proxy) serve(client net.Conn) {
	var forwarding sync.WaitGroup
	defer forwarding.Wait()
	defer client.Close()
	state, changed := p.currentState()
	if state == Down {
		return
	}
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	ended := make(chan struct{}, 2)
	forwarding.Go(func() { p.forward(server, client, false); ended <- struct{}{} })
	forwarding.Go(func() { p.forward(client, server, true); ended <- struct{}{} })
	for state != Down {
		select {
		case <-ended:
			return
		case <-changed:
			state, changed = p.currentState()
		}
	}
}

// forward copies one direction of a connection, and applies the link's faults to it. isFromServer is true for the
// direction that carries replies.
func (p *Proxy) forward(to, from net.Conn, isFromServer bool) {
	buf := make([]byte, 64<<10)
	blackholeCallsAtStart := p.blackholeCalls.Load()
	delivered := make(chan struct{}) // closed when all delayed writes have finished
	close(delivered)
	defer func() { <-delivered }()
	for {
		n, err := from.Read(buf)
		p.bytesReceived.Add(int64(n))
		if !isFromServer {
			p.lookForTrigger(buf[:n])
		}
		state, changed := p.currentState()
		for state == Stalled { // this also delays an EOF, as a partition would
			<-changed
			state, changed = p.currentState()
		}
		if isFromServer && state == DropReplies && err == nil {
			<-changed
			return
		}
		if err != nil || state == Down {
			return
		}
		if p.blackholeCalls.Load() != blackholeCallsAtStart {
			continue
		}
		// The whole delay of a round trip is added to the request.
		delay := time.Duration(p.delay.Load())
		if delay > 0 && !isFromServer {
			delivered = writeLater(to, slices.Clone(buf[:n]), delay, delivered)
			continue
		}
		<-delivered
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// writeLater writes data after a delay, but not before previousWrite is closed. It returns a channel that is closed
// after the write. Writes therefore keep their order while their delays overlap, as on a real network. If the delays
// added up, a client that pipelines requests on one connection would be slowed down too much.
func writeLater(to net.Conn, data []byte, delay time.Duration, previousWrite <-chan struct{}) chan struct{} {
	written := make(chan struct{})
	time.AfterFunc(delay, func() {
		defer close(written)
		<-previousWrite
		_, _ = to.Write(data) // if the connection is broken, the goroutine that forwards replies notices
	})
	return written
}
