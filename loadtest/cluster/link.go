package cluster

import (
	"context"
	"time"

	"shop/loadtest/stack"
)

// A Link is the network between some instances and a server: a proxy for each of its members.
type Link struct {
	// Settings make an instance connect through the link.
	Settings stack.Settings
	Proxies  []*stack.Proxy
}

// Link starts new proxies to a server that was started here. The caller closes the link.
func (s *Servers) Link(ctx context.Context, server Server) (*Link, error) {
	link := &Link{}
	var addrs []string
	for _, member := range s.Local[server] {
		proxy, err := stack.NewProxy(ctx, member.Addr)
		if err != nil {
			link.Close()
			return nil, err
		}
		link.Proxies = append(link.Proxies, proxy)
		addrs = append(addrs, proxy.Addr)
	}

	if server == Postgres {
		link.Settings = stack.Settings{server.Variable(): s.Database.URLVia(addrs[0])}
	} else {
		link.Settings = server.Settings(addrs...)
	}
	return link, nil
}

// Set changes the state of the link to every member.
func (l *Link) Set(state stack.Link) {
	for _, proxy := range l.Proxies {
		proxy.Set(state)
	}
}

// Delay adds latency to each round trip.
func (l *Link) Delay(by time.Duration) {
	for _, proxy := range l.Proxies {
		proxy.Delay(by)
	}
}

// Close ends the link and its connections.
func (l *Link) Close() {
	for _, proxy := range l.Proxies {
		proxy.Close()
	}
}
