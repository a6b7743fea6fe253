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

// A connection pairs a client's connection with the proxy's connection to the server.
// The network's mutex guards cut, exempt and awaiting.
type connection struct {
	proxy          *proxy
	client, server net.Conn
	// cut says that the connection is closed, and that its waiting messages are lost.
	cut bool
	// exempt lets the connection's replies through while the server is stalled.
	exempt bool
	// awaiting is the connection's last message, until the reply arrives.
	awaiting *Observation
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
	if !p.network.adopt(c, target) {
		return
	}
	defer p.network.forget(c)
	go func() {
		forward(server, client, func([]byte) bool { return p.network.admitReply(c) })
		_ = client.Close()
	}()
	// A message is still delivered if its client gives up while it waits, as a slow query is still run.
	reader := p.protocol.newReader()
	forward(client, server, func(bytes []byte) bool { return p.network.admitRequest(c, reader.read(bytes)) })
}

// forward copies until a side closes. admit may block, and says whether the bytes are still to be sent.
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
