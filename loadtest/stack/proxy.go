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

// A Link is the state of the network that a Proxy stands for.
type Link int

// The states of a link.
const (
	Up          Link = iota
	Stalled          // bytes wait, and arrive late if the link comes up: a partition
	DropReplies      // requests arrive; a connection that loses a reply is closed when the state changes
	Down             // connections are closed at once
)

// A Proxy forwards loopback TCP to one server, and fails on request.
type Proxy struct {
	Addr string

	target   atomic.Pointer[string]
	listener net.Listener
	bytes    atomic.Int64
	delay    atomic.Int64
	forgets  atomic.Int64 // counts the calls of Forget
	running  sync.WaitGroup

	mu      sync.Mutex
	link    Link
	changed chan struct{}
	// trigger, if set, is what DropRepliesAfter waits for.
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

// Set changes the link for open and future connections.
func (p *Proxy) Set(link Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.set(link)
}

func (p *Proxy) set(link Link) {
	p.link, p.trigger = link, nil
	close(p.changed)
	p.changed = make(chan struct{})
}

// DropRepliesAfter sets DropReplies just before it forwards a request that contains text, so
// that this request takes effect and its reply is lost. The channel is closed then, or by the next Set.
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
		p.set(DropReplies)
	}
}

// Redirect sends future connections to target, as when an address moves to another host. Open connections are kept.
func (p *Proxy) Redirect(target string) { p.target.Store(&target) }

// Forget drops all further bytes on the open connections without closing them, as a firewall may. New connections work.
func (p *Proxy) Forget() { p.forgets.Add(1) }

// Delay adds d to every round trip.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Bytes counts what the proxy has received, from both sides.
func (p *Proxy) Bytes() int64 { return p.bytes.Load() }

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Set(Down)
	p.running.Wait()
}

func (p *Proxy) state() (Link, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.link, p.changed
}

func (p *Proxy) serve(client net.Conn) {
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer client.Close()
	link, changed := p.state()
	if link == Down {
		return
	}
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	ended := make(chan struct{}, 2)
	pumps.Go(func() { p.pump(server, client, false); ended <- struct{}{} })
	pumps.Go(func() { p.pump(client, server, true); ended <- struct{}{} })
	for link != Down {
		select {
		case <-ended:
			return
		case <-changed:
			link, changed = p.state()
		}
	}
}

// pump copies one direction of a connection, as the link allows. replies is true for the direction from the server.
func (p *Proxy) pump(to, from net.Conn, replies bool) {
	buf := make([]byte, 64<<10)
	forgetsAtStart := p.forgets.Load()
	delivered := make(chan struct{}) // closed once all that was delayed has been written
	close(delivered)
	defer func() { <-delivered }()
	for {
		n, err := from.Read(buf)
		p.bytes.Add(int64(n))
		if !replies {
			p.lookForTrigger(buf[:n])
		}
		link, changed := p.state()
		for link == Stalled { // a hang-up does not cross a partition either
			<-changed
			link, changed = p.state()
		}
		if replies && link == DropReplies && err == nil {
			<-changed
			return
		}
		if err != nil || link == Down {
			return
		}
		if p.forgets.Load() != forgetsAtStart {
			continue
		}
		if delay := time.Duration(p.delay.Load()); delay > 0 && !replies {
			delivered = writeLater(to, slices.Clone(buf[:n]), delay, delivered)
			continue
		}
		<-delivered
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// writeLater writes data after a delay. Writes keep their order, but their delays overlap, as on a real network.
// Otherwise a client that sends many requests on one connection would wait for each in turn.
func writeLater(to net.Conn, data []byte, delay time.Duration, earlier <-chan struct{}) chan struct{} {
	written := make(chan struct{})
	time.AfterFunc(delay, func() {
		defer close(written)
		<-earlier
		_, _ = to.Write(data) // the pump of the replies sees a broken connection too
	})
	return written
}
