package engine

import (
	"context"
	"sync"
)

// lines lets the requests that name the same line go one at a time, in the order of their arrival.
type lines struct {
	// most bounds the requests in all lines. One line may have half of them, so that its crowd leaves room for others.
	most int

	mu       sync.Mutex
	byName   map[string]*line
	requests int
}

type line struct {
	name string
	// turn is full while a request has its turn.
	turn     chan struct{}
	requests int
}

func newLines(most int) *lines { return &lines{most: most, byName: map[string]*line{}} }

// join returns nil if there is no room. Otherwise the request must leave.
func (ls *lines) join(name string) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byName[name]
	if l == nil {
		l = &line{name: name, turn: make(chan struct{}, 1)}
	}
	if ls.requests >= ls.most || l.requests >= ls.most/2 {
		return nil
	}
	ls.byName[name] = l
	ls.requests++
	l.requests++
	return l
}

func (ls *lines) leave(l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.requests--
	l.requests--
	if l.requests == 0 {
		delete(ls.byName, l.name)
	}
}

func (ls *lines) len() int {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.requests
}

// inTurn runs work after all that came before it in the line, unless ctx ends first.
func (l *line) inTurn(ctx context.Context, work func() error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return work()
	case <-ctx.Done():
		return errBeingWritten
	}
}
