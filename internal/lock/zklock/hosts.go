package zklock

// hosts is a zk.HostProvider that returns the servers' names in round-robin order. The client's default provider
// resolves each name only once, which breaks TLS verification and misses a server whose address has changed.
// Only the client's connection loop calls the methods of hosts.
type hosts struct {
	servers     []string
	next, tried int
}

func (h *hosts) Init(servers []string) error {
	h.servers = servers
	return nil
}

func (h *hosts) Len() int { return len(h.servers) }

// Next returns the server to try. After each round in which no server accepted the session,
// it also asks the client to pause for a second.
func (h *hosts) Next() (server string, pause bool) {
	server = h.servers[h.next%len(h.servers)]
	pause = h.tried > 0 && h.tried%len(h.servers) == 0
	h.next++
	h.tried++
	return server, pause
}

func (h *hosts) Connected() { h.tried = 0 }
