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

// A route is the member that is currently chosen to receive all requests, together with the watches that are open on
// it. When a request is slow or fails, a search probes all members, and the first to respond becomes the route if its
// probe succeeded.
//
// The package chooses a member itself because etcd's client uses the members round-robin. That client would keep
// sending some requests to a frozen member for as long as the connection stayed open.
type route struct {
	*member
	active     context.Context    // ends when another member takes over
	deactivate context.CancelFunc // ends active

	mu      sync.Mutex
	watches map[string]*watch // by etcd key
}

// requestContext returns a context for a request to the member. The context ends when another member takes over.
// The context also makes the request fail, instead of hang, if the member has lost its quorum.
func (r *route) requestContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	stop := context.AfterFunc(r.active, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// A search probes all members concurrently. It ends as soon as any member responds, either with success or with an
// error that a retry cannot fix.
type search struct {
	stop context.CancelFunc
	done chan struct{}
	err  error // why the search failed, such as a wrong password; valid once done is closed
}

// retryDelay is the pause before a request or a probe is sent again after a transient error.
const retryDelay = 50 * time.Millisecond

// A requestFunc sends a request to one member. It may be called again with another member, while etcd is still
// processing the earlier request.
type requestFunc func(context.Context, *clientv3.Client) error

// sendWithRetries sends a request to the current route. After a transient error it starts a search and retries, until
// ctx ends.
func (l *Lock) sendWithRetries(ctx context.Context, request requestFunc) error {
	for {
		r, err := l.currentRoute(ctx)
		if err == nil {
			err = l.sendOnce(ctx, r, request)
		}
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			return fmt.Errorf("%w: ETCD_USERNAME must be allowed to read and write the keys under %s/",
				err, l.config.Prefix)
		}
		if !isTransient(err) {
			return err
		}

		l.startSearch()
		if !clock.Sleep(ctx, retryDelay) || l.lifetime.Err() != nil {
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

// sendOnce sends a request to one member. If the member is disconnected or slow, sendOnce also starts a search.
// The request is cancelled if the search chooses another member.
func (l *Lock) sendOnce(ctx context.Context, r *route, request requestFunc) error {
	if r.client.ActiveConnection().GetState() != connectivity.Ready {
		l.startSearch()
	}
	searchIfSlow := time.AfterFunc(min(l.config.TTL/8, time.Second), func() { l.startSearch() })
	defer searchIfSlow.Stop()
	ctx, cancel := r.requestContext(ctx)
	defer cancel()
	return r.send(ctx, request)
}

// isTransient reports whether a request that failed might succeed on another member, or later.
func isTransient(err error) bool {
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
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

// startSearch starts a search, or returns the search that is running.
// A search is not cancelled with its caller, because etcd can take longer to check a password than a caller waits.
func (l *Lock) startSearch() *search {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.search != nil {
		return l.search
	}

	s := &search{done: make(chan struct{}), err: l.lifetime.Err()}
	if s.err == nil {
		s.err = l.addMissingMembers()
	}
	if s.err != nil {
		close(s.done)
		return s
	}

	ctx, stop := context.WithCancel(l.lifetime)
	s.stop = stop
	l.search = s
	for _, m := range l.members {
		l.running.Go(func() { l.finishSearch(s, m, l.probeWithRetries(ctx, m)) })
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

// probeWithRetries probes a member until the probe succeeds, fails with an error that is not transient, or ctx ends.
func (l *Lock) probeWithRetries(ctx context.Context, m *member) error {
	for {
		err := m.probe(ctx, l.queuePrefix())
		if !isTransient(err) || ctx.Err() != nil {
			return err
		}
		l.mu.Lock()
		l.lastErr = fmt.Errorf("%s: %w", m.endpoint, err)
		l.mu.Unlock()
		clock.Sleep(ctx, retryDelay)
	}
}

// finishSearch ends a search with its first result, and ignores later results.
// If err is nil, m becomes the route.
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
		l.route.deactivate()
	}
	l.route = &route{member: m, watches: map[string]*watch{}}
	l.route.active, l.route.deactivate = context.WithCancel(l.lifetime)
}
