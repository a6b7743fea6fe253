package etcdlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"shop/internal/clock"
)

// A route is the member that gets all requests, until a search finds another member that answers sooner.
//
// etcd's own client uses the members round-robin. It would send a share of the requests to a frozen member
// for as long as the connection stays open.
type route struct {
	*member
	chosen context.Context // ends when another member takes over
	drop   context.CancelFunc

	mu      sync.Mutex
	watches map[string]*watch // by etcd key
}

// bind returns a context for a request to the member. The context ends when another member takes over.
// The context also makes the request fail, instead of hang, if the member has lost its quorum.
func (r *route) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	stop := context.AfterFunc(r.chosen, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// A search probes all members at once, and ends with the first member that answers or refuses the probe.
type search struct {
	stop context.CancelFunc
	done chan struct{}
	err  error // the refusal
}

const retryPause = 50 * time.Millisecond

// A request is a call to one member. The call may be repeated on another member while the first is still in flight.
type request func(context.Context, *clientv3.Client) error

// do repeats a request until a member answers it or ctx ends.
func (l *Lock) do(ctx context.Context, ask request) error {
	for {
		r, err := l.currentRoute(ctx)
		if err == nil {
			err = l.try(ctx, r, ask)
		}
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			return fmt.Errorf("%w: ETCD_USERNAME must be allowed to read and write the keys under %s/",
				err, l.config.Prefix)
		}
		if !transient(err) {
			return err
		}

		l.startSearch()
		if !clock.Sleep(ctx, retryPause) || l.open.Err() != nil {
			return l.withLastFailure(err)
		}
	}
}

// withLastFailure adds the latest failure of a member to err.
func (l *Lock) withLastFailure(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lastErr == nil {
		return err
	}
	return fmt.Errorf("%w; %w", err, l.lastErr)
}

// try sends a request to one member. If the member is slow to answer, a search runs meanwhile.
// The try is cancelled if the search chooses another member.
func (l *Lock) try(ctx context.Context, r *route, ask request) error {
	if r.client.ActiveConnection().GetState() != connectivity.Ready {
		l.startSearch()
	}
	slow := time.AfterFunc(min(l.config.TTL/8, time.Second), func() { l.startSearch() })
	defer slow.Stop()
	ctx, cancel := r.bind(ctx)
	defer cancel()
	return r.call(ctx, ask)
}

// transient reports whether a request that failed might succeed on another member, or later.
func transient(err error) bool {
	code := status.Code(err)
	if refusal, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = refusal.Code()
	}
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// currentRoute returns the route. If there is none yet, it waits for a search to choose a member.
func (l *Lock) currentRoute(ctx context.Context) (*route, error) {
	for {
		l.mu.Lock()
		r := l.route
		l.mu.Unlock()
		if r != nil {
			return r, nil
		}
		s := l.startSearch()
		select {
		case <-s.done:
			if s.err != nil {
				return nil, s.err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// startSearch starts a search, or returns the search that is under way.
// A search outlives its caller, because checking a password can take etcd longer than any caller waits.
func (l *Lock) startSearch() *search {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.search != nil {
		return l.search
	}

	s := &search{done: make(chan struct{}), err: l.open.Err()}
	if s.err == nil {
		s.err = l.addMissingMembers()
	}
	if s.err != nil {
		close(s.done)
		return s
	}

	ctx, stop := context.WithCancel(l.open)
	s.stop = stop
	l.search = s
	for _, m := range l.members {
		l.running.Go(func() { l.finishSearch(s, m, l.awaitAnswer(ctx, m)) })
	}
	return s
}

// addMissingMembers makes a member for each endpoint that has none yet. The caller must hold l.mu.
func (l *Lock) addMissingMembers() error {
	for _, endpoint := range l.cluster.Endpoints[len(l.members):] {
		m, err := l.newMember(endpoint)
		if err != nil {
			return err
		}
		l.members = append(l.members, m)
	}
	return nil
}

// awaitAnswer probes a member until it answers or refuses, or ctx ends.
func (l *Lock) awaitAnswer(ctx context.Context, m *member) error {
	for {
		err := m.probe(ctx, l.queue())
		if !transient(err) || ctx.Err() != nil {
			return err
		}
		l.mu.Lock()
		l.lastErr = fmt.Errorf("%s: %w", m.endpoint, err)
		l.mu.Unlock()
		clock.Sleep(ctx, retryPause)
	}
}

// finishSearch ends a search with its first result, and ignores later results.
// A member that answered becomes the route.
func (l *Lock) finishSearch(s *search, m *member, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.search != s {
		return
	}
	l.search = nil
	l.lastErr = err
	s.err = err
	s.stop()
	close(s.done)

	alreadyChosen := l.route != nil && l.route.member == m
	if err != nil || alreadyChosen {
		return
	}
	if l.route != nil {
		l.route.drop()
	}
	l.route = &route{member: m, watches: map[string]*watch{}}
	l.route.chosen, l.route.drop = context.WithCancel(l.open)
}
