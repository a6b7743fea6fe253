package zklock

// hosts offers the servers round-robin, by name. The client's own provider resolves
// names once, which breaks TLS verification and misses a server that moved.
// Only the client's connection loop calls it.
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
