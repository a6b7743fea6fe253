package cluster

import (
	"context"
	"maps"
	"time"

	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// A Scratch is a fleet for one run, with its own processes, links, schema and lock prefix. Close cleans up after it.
type Scratch struct {
	*Fleet
	// Stack runs the instances, and any server that the run needs to itself.
	Stack *stack.Stack
	links []*Link
}

// NewScratch returns a fleet with no instances, which the caller closes.
// The program is a shop binary, or another program with the same `serve` command.
func NewScratch(program string, settings stack.Settings) (*Scratch, error) {
	own, err := stack.NewTemp(program)
	if err != nil {
		return nil, err
	}
	return &Scratch{Fleet: NewFleet(own, settings), Stack: own}, nil
}

// Link returns a link to a server, which a fault can cut. Close closes the link.
func (s *Scratch) Link(ctx context.Context, servers *Servers, to Server) (*Link, error) {
	link, err := servers.Link(ctx, to)
	if err != nil {
		return nil, err
	}
	s.links = append(s.links, link)
	return link, nil
}

// Delay adds latency to the round trips of the instances that start from now on, if the server was started here.
func (s *Scratch) Delay(ctx context.Context, servers *Servers, to Server, by time.Duration) error {
	if by == 0 || servers.Local[to] == nil {
		return nil
	}
	link, err := s.Link(ctx, servers, to)
	if err != nil {
		return err
	}
	link.Delay(by)
	maps.Copy(s.Settings, link.Settings)
	return nil
}

// Inspect first stops the instances, so that none is still writing. It fails if an instance exits badly.
func (s *Scratch) Inspect(ctx context.Context, buyers *traffic.Sale) (lab.Inspection, error) {
	err := s.StopAll(ctx)
	if err != nil {
		return lab.Inspection{}, err
	}
	return s.Fleet.Inspect(ctx, buyers)
}

// Close ends any fault and every process. It fails if the schema could not be dropped.
func (s *Scratch) Close(ctx context.Context) error {
	defer s.Stack.Close()
	for _, link := range s.links {
		link.Set(stack.Up)
		defer link.Close()
	}
	for _, name := range s.Names() {
		s.Instance(name).Thaw()
	}
	_ = s.StopAll(ctx) // an instance that still runs belongs to a run that has failed already
	if s.Schema == nil {
		return nil
	}
	return s.Schema.Drop(ctx)
}
