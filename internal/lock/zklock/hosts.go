package zklock

// roundRobinHosts is a zk.HostProvider that returns the servers' names in round-robin order. The client's default
// provider resolves each name only once, which breaks TLS verification and misses a server whose address has changed.
// Only the client's connection loop calls these methods, so they need no mutex.
type roundRobinHosts struct {
	servers []string
	next    int // modulo len(servers), the index of the next server to try
	tried   int // how many servers have been tried since the last successful connection
}

func (h *roundRobinHosts) Init(servers []string) error {
	h.servers = servers
	return nil
}

func (h *roundRobinHosts) Len() int { return len(h.servers) }

// Next returns the server to try. After each round in which no server accepted the session,
// it also asks the client to pause for a second.
func (h *roundRobinHosts) Next() (server string, pause bool) {
	server = h.servers[h.next%len(h.servers)]
	pause = h.tried > 0 && h.tried%len(h.servers) == 0
	h.next++
	h.tried++
	return server, pause
}

func (h *roundRobinHosts) Connected() { h.tried = 0 }
