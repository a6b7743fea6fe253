package dashboard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/stack"
)

// A server is PostgreSQL, or the members of one lock server.
type server struct {
	name    cluster.Server
	members stack.Group
	// link adds a delay to each round trip. Instances use the link only while the setup asks for a delay.
	link       *cluster.Link
	lastHealth atomic.Pointer[serverHealth]
}

// A serverHealth is the result of probing a server's members.
type serverHealth struct {
	Name    string `json:"name"`
	Up      int    `json:"up"`
	Members int    `json:"members"`
	// Usable is true if a majority of the members is up.
	Usable bool `json:"usable"`
}

func (h serverHealth) describeProblem() string {
	if h.Members == 1 {
		return h.Name + " does not answer"
	}
	return fmt.Sprintf("only %d of the %d %s servers answer", h.Up, h.Members, h.Name)
}

func (h serverHealth) isFullyUp() bool { return h.Up == h.Members }

// describeOutage describes the outage for the sale's story. The outage's effect on buyers is reported separately.
func (h serverHealth) describeOutage() string {
	switch {
	case h.Members == 1:
		return h.Name + " stopped answering."
	case h.Usable:
		return h.Name + " lost at least one server. A majority was left, which is enough to sell."
	}
	return h.Name + " had no majority of its servers left."
}

// probeTimeout is long, so that a machine busy with a sale is not taken for a dead server.
const probeTimeout = 3 * time.Second

// isResponding reports whether the process is running, and responds to one of two pings.
func isResponding(ctx context.Context, p *stack.Process) bool {
	ping := func() error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return p.Ping(ctx)
	}
	if !p.IsRunning() {
		return false
	}
	err := ping()
	if err != nil { // the ping may have timed out only because shop up itself was suspended
		err = ping()
	}
	return err == nil
}

func (s *server) probe(ctx context.Context) serverHealth {
	var up atomic.Int64
	var probes sync.WaitGroup
	for _, member := range s.members {
		probes.Go(func() {
			if isResponding(ctx, member) {
				up.Add(1)
			}
		})
	}
	probes.Wait()
	h := serverHealth{Name: string(s.name), Up: int(up.Load()), Members: len(s.members)}
	h.Usable = 2*h.Up > h.Members
	s.lastHealth.Store(&h)
	return h
}

// restart restarts each member that does not answer, at the member's old address.
func (s *server) restart(ctx context.Context) error {
	defer s.probe(ctx)
	for _, member := range s.members {
		if isResponding(ctx, member) {
			continue
		}
		member.Stop()
		if err := member.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// servers lists PostgreSQL first, and then the lock servers.
type servers []*server

func newServers(ctx context.Context, started *cluster.Servers) (all servers, err error) {
	for _, name := range append([]cluster.Server{cluster.Postgres}, cluster.LockServers...) {
		s := &server{name: name, members: started.Local[name]}
		if len(s.members) == 0 {
			continue
		}
		s.link, err = started.NewLink(ctx, name)
		if err != nil {
			return nil, err
		}
		s.lastHealth.Store(&serverHealth{Name: string(name), Up: len(s.members), Members: len(s.members), Usable: true})
		all = append(all, s)
	}
	return all, nil
}

func (all servers) database() *server { return all[0] }

// applyDelays sets each link's delay from the setup. It returns the settings that make an instance use the links whose
// delay is not 0.
func (all servers) applyDelays(to setup) stack.Settings {
	settings := stack.Settings{}
	for _, s := range all {
		delay := to.LockRTTMS.duration()
		if s == all.database() {
			delay = to.DatabaseRTTMS.duration()
		}
		s.link.SetDelay(delay)
		if delay > 0 {
			maps.Copy(settings, s.link.Settings)
		}
	}
	return settings
}

// A restartRequest is the body of POST /restart.
type restartRequest struct {
	Server string `json:"server"`
}

func (d *Dashboard) restartServer(ctx context.Context, choice restartRequest) error {
	i := slices.IndexFunc(d.servers, func(s *server) bool { return string(s.name) == choice.Server })
	if i < 0 {
		return fmt.Errorf("there is no server %q", choice.Server)
	}
	d.setActivity("Restarting " + choice.Server)
	if err := d.servers[i].restart(ctx); err != nil {
		return d.logError(choice.Server+" did not start; try once more, or restart shop up", err)
	}
	return nil
}
