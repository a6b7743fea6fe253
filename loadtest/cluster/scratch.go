package cluster

import (
	"context"
	"maps"
	"time"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// A Scratch is a fleet for one run, with its own processes, links, schema and lock prefix. Close removes them all.
type Scratch struct {
	*Fleet
	// Stack runs the instances, and any server that the run does not share with other runs.
	Stack *stack.Stack
	links []*Link
}

// NewScratch returns a fleet that has no instances, and no schema until UseScratchSchema is called. The caller must
// close the fleet. program is the path of a shop binary, or another program with the same `serve` command.
func NewScratch(program string, settings stack.Settings) (*Scratch, error) {
	st, err := stack.NewTemp(program)
	if err != nil {
		return nil, err
	}
	return &Scratch{Fleet: NewFleet(st, settings), Stack: st}, nil
}

// NewLink starts a link to a server, so that a fault can cut it. Closing the Scratch closes the link.
func (s *Scratch) NewLink(ctx context.Context, servers *Servers, to Server) (*Link, error) {
	link, err := servers.NewLink(ctx, to)
	if err != nil {
		return nil, err
	}
	s.links = append(s.links, link)
	return link, nil
}

// AddLatency adds delay to every round trip to a server, for the instances that start from now on. It does nothing
// unless the server is in servers.Local, so an external server gets no delay.
func (s *Scratch) AddLatency(ctx context.Context, servers *Servers, to Server, delay time.Duration) error {
	if delay == 0 || servers.Local[to] == nil {
		return nil
	}
	link, err := s.NewLink(ctx, servers, to)
	if err != nil {
		return err
	}
	link.SetDelay(delay)
	maps.Copy(s.Settings, link.Settings)
	return nil
}

// Inspect stops the instances, so that none is still writing, and then reads the ledgers. It fails if an instance
// exits with a status other than 0.
func (s *Scratch) Inspect(ctx context.Context, buyers *traffic.Sale) (lab.Inspection, error) {
	err := s.StopAll(ctx)
	if err != nil {
		return lab.Inspection{}, err
	}
	return s.Fleet.Inspect(ctx, buyers)
}

// Close sets the links to Up, thaws and stops the instances, and drops the schema. It then closes the links and Stack.
// It returns an error only if the schema could not be dropped.
func (s *Scratch) Close(ctx context.Context) error {
	defer s.Stack.Close()
	for _, link := range s.links {
		link.Set(stack.Up)
		defer link.Close()
	}
	for _, name := range s.ServingNames() {
		s.Instance(name).Thaw()
	}
	// The error is ignored: Inspect has stopped the instances already, unless the run failed earlier.
	_ = s.StopAll(ctx)
	if s.Schema == nil {
		return nil
	}
	return s.Schema.Drop(ctx)
}
