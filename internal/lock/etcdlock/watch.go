package etcdlock

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// watchLinger is how long a watch stays open after its last waiter has left.
// Slots reuse their etcd keys, so under contention an instance keeps waiting for the same few etcd keys.
// Most waits then reuse an open watch, and send no request.
const watchLinger = 250 * time.Millisecond

// A watch follows one etcd key.
// It has a gRPC stream of its own, because a stream keeps the auth token that it was opened with.
type watch struct {
	latest atomic.Pointer[watchState]
	stop   context.CancelFunc

	// The route's mutex guards these fields.
	waiters int
	idle    *time.Timer
}

// A watchState is a snapshot of a watch. Its outdated channel closes when a newer snapshot replaces it.
type watchState struct {
	revision int64 // the key has not changed since; zero until the server has confirmed the watch
	err      error // why the watch has ended
	outdated chan struct{}
}

// awaitChange returns once key may have changed after the revision seen.
func (r *route) awaitChange(ctx context.Context, key string, seen int64) error {
	w := r.enter(key)
	defer r.leave(w)
	for {
		state := w.latest.Load()
		if state.err != nil || state.revision > seen {
			return state.err
		}
		select {
		case <-state.outdated:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *route) enter(key string) *watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watches[key]
	if w == nil || w.latest.Load().err != nil {
		w = r.startWatch(key)
		r.watches[key] = w
	}
	w.waiters++
	return w
}

func (r *route) leave(w *watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.waiters--
	w.idle.Reset(watchLinger)
}

func (r *route) startWatch(key string) *watch {
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(r.chosen))
	w := &watch{stop: stop}
	w.latest.Store(&watchState{outdated: make(chan struct{})})
	w.idle = time.AfterFunc(watchLinger, func() { r.stopIfIdle(key, w) })
	go func() {
		err := w.follow(ctx, r.client, key)
		w.publish(0, err)
	}()
	return w
}

func (r *route) stopIfIdle(key string, w *watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.waiters > 0 {
		return
	}
	w.stop()
	if r.watches[key] == w {
		delete(r.watches, key)
	}
}

// follow publishes each change of an etcd key, until the stream fails.
//
// It watches from the current revision, and counts the start of the watch as a change.
// A watch from a past revision would be slower, because etcd serves it from a catch-up loop that runs every 100 ms.
func (w *watch) follow(ctx context.Context, client *clientv3.Client, key string) error {
	stream, err := pb.NewWatchClient(client.ActiveConnection()).Watch(ctx)
	if err != nil {
		return err
	}
	create := &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{Key: []byte(key)}}
	if err := stream.Send(&pb.WatchRequest{RequestUnion: create}); err != nil {
		return err
	}
	for {
		reply, err := stream.Recv()
		switch {
		case err != nil:
			return err
		case reply.Canceled:
			return errors.New(reply.CancelReason)
		}
		w.publish(reply.Header.Revision, nil)
	}
}

func (w *watch) publish(revision int64, err error) {
	previous := w.latest.Swap(&watchState{revision: revision, err: err, outdated: make(chan struct{})})
	close(previous.outdated)
}
