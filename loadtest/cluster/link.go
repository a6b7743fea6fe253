package cluster

import (
	"context"
	"time"

	"shop/loadtest/stack"
)

// A Link is a simulated network between some instances and a Server. It has one proxy for each process of that Server,
// so a link to Redlock has five.
type Link struct {
	// Settings make an instance connect through the link.
	Settings stack.Settings
	Proxies  []*stack.Proxy
}

// NewLink starts proxies to a server, which must be in s.Local. The caller must close the link.
func (s *Servers) NewLink(ctx context.Context, server Server) (*Link, error) {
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
		link.Settings = stack.Settings{server.AddressVariable(): s.Database.URLVia(addrs[0])}
	} else {
		link.Settings = server.Settings(addrs...)
	}
	return link, nil
}

// Set changes the state of all the link's proxies.
func (l *Link) Set(state stack.LinkState) {
	for _, proxy := range l.Proxies {
		proxy.Set(state)
	}
}

// SetDelay sets the latency that is added to each round trip.
func (l *Link) SetDelay(delay time.Duration) {
	for _, proxy := range l.Proxies {
		proxy.SetDelay(delay)
	}
}

// Close ends the link and its connections.
func (l *Link) Close() {
	for _, proxy := range l.Proxies {
		proxy.Close()
	}
}
