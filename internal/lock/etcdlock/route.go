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

// A route is the member that gets all requests, until another answers a search
// sooner. etcd's own client uses the members round-robin, and so sends a share of
// its requests to a frozen one for as long as the connection stays open.
type route struct {
	*member
	chosen context.Context // ends when another member takes over
	drop   context.CancelFunc

	mu      sync.Mutex
	watches map[string]*watch // by key
}

// bind returns a context for talking to the member. With it, a member that has lost its quorum fails instead of hanging.
func (r *route) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	stop := context.AfterFunc(r.chosen, cancel)
	return ctx, func() { stop(); cancel() }
}

// A search asks all members at once, until one answers or refuses us.
type search struct {
	stop context.CancelFunc
	done chan struct{}
	err  error // the refusal
}

const retryPause = 50 * time.Millisecond

// A request talks to one member. It may be repeated at another, while the first copy is still on its way.
type request func(context.Context, *clientv3.Client) error

// do repeats a request until a member answers it or ctx ends.
func (l *Lock) do(ctx context.Context, ask request) error {
	for {
		r, err := l.currentRoute(ctx)
		if err == nil {
			err = l.try(ctx, r, ask)
		}
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			return fmt.Errorf("%w: ETCD_USERNAME must be allowed to read and write the keys under %s/", err, l.config.Prefix)
		}
		if !transient(err) {
			return err
		}
		l.startSearch()
		if !clock.Sleep(ctx, retryPause) || l.open.Err() != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			if l.lastErr != nil {
				return fmt.Errorf("%w; %w", err, l.lastErr)
			}
			return err
		}
	}
}

// try asks one member. If that is slow to answer, a search runs meanwhile, and ends the try if it finds a better one.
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

// startSearch starts a search, unless one is under way. It outlives the caller: checking a password can take etcd longer than any caller waits.
func (l *Lock) startSearch() *search {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.search != nil {
		return l.search
	}
	s := &search{done: make(chan struct{}), err: l.open.Err()}
	for s.err == nil && len(l.members) < len(l.cluster.Endpoints) {
		var m *member
		if m, s.err = l.newMember(l.cluster.Endpoints[len(l.members)]); s.err == nil {
			l.members = append(l.members, m)
		}
	}
	if s.err != nil {
		close(s.done)
		return s
	}
	ctx, stop := context.WithCancel(l.open)
	l.search, s.stop = s, stop
	for _, m := range l.members {
		l.running.Go(func() { l.finishSearch(s, m, l.awaitAnswer(ctx, m)) })
	}
	return s
}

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

// finishSearch ends a search with its first result.
func (l *Lock) finishSearch(s *search, m *member, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.search != s {
		return
	}
	l.search, l.lastErr, s.err = nil, err, err
	s.stop()
	close(s.done)
	if err != nil || l.route != nil && l.route.member == m {
		return
	}
	if l.route != nil {
		l.route.drop()
	}
	l.route = &route{member: m, watches: map[string]*watch{}}
	l.route.chosen, l.route.drop = context.WithCancel(l.open)
}
