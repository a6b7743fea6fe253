package wire

import (
	"context"
	"net"
	"time"
)

// A proxy connects one instance to one server.
type proxy struct {
	network  *Network
	server   string
	protocol Protocol
	listener net.Listener
	// target is the server's address. The network's mutex guards it.
	target string
}

// A connection pairs a client's connection with the proxy's connection to the server. The network's mutex guards isCut,
// isExempt and unanswered.
type connection struct {
	proxy          *proxy
	client, server net.Conn
	// isCut says that the connection is closed, and that its blocked messages are lost.
	isCut bool
	// isExempt lets the connection's replies through while the server is stalled.
	isExempt bool
	// unanswered is the connection's last message, until the reply arrives.
	unanswered *Observation
}

func (p *proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		go p.serve(client)
	}
}

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	target := p.network.targetOf(p)
	dialer := net.Dialer{Timeout: 5 * time.Second}
	server, err := dialer.DialContext(context.Background(), "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	c := &connection{proxy: p, client: client, server: server}
	if !p.network.register(c, target) {
		return
	}
	defer p.network.unregister(c)
	go func() {
		forward(server, client, func([]byte) bool { return p.network.admitReply(c) })
		_ = client.Close()
	}()
	// A blocked message is delivered even if its client has disconnected meanwhile, just as a slow query still runs.
	parser := p.protocol.newParser()
	forward(client, server, func(bytes []byte) bool { return p.network.admitRequest(c, parser.parse(bytes)) })
}

// forward copies bytes until either side closes or admit returns false. admit may block.
func forward(from, to net.Conn, admit func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !admit(buffer[:n]) {
			return
		}
		_, err = to.Write(buffer[:n])
		if err != nil {
			return
		}
	}
}
