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
	waiters   int
	idleTimer *time.Timer
}

// A watchState is a snapshot of a watch. Its outdated channel closes when a newer snapshot replaces it.
type watchState struct {
	revision int64 // of the latest change, or of the watch's start; zero until the server confirms the watch
	err      error // why the watch has ended
	outdated chan struct{}
}

// awaitChange returns once key may have changed after readRevision, at which the caller read it.
func (r *route) awaitChange(ctx context.Context, key string, readRevision int64) error {
	w := r.acquireWatch(key)
	defer r.releaseWatch(w)
	for {
		state := w.latest.Load()
		if state.err != nil || state.revision > readRevision {
			return state.err
		}
		select {
		case <-state.outdated:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// acquireWatch returns the watch on key, and starts one if none is open. The caller must pass it to releaseWatch.
func (r *route) acquireWatch(key string) *watch {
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

// releaseWatch undoes acquireWatch. The watch stops after watchLinger, unless it has a waiter then.
func (r *route) releaseWatch(w *watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.waiters--
	w.idleTimer.Reset(watchLinger)
}

func (r *route) startWatch(key string) *watch {
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(r.active))
	w := &watch{stop: stop}
	w.latest.Store(&watchState{outdated: make(chan struct{})})
	w.idleTimer = time.AfterFunc(watchLinger, func() { r.stopIfIdle(key, w) })
	go func() {
		err := w.run(ctx, r.client, key)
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

// run publishes each change of an etcd key, until the stream fails.
//
// It watches from the current revision, because etcd serves a watch from a past revision only from a catch-up loop that
// runs every 100 ms. The key may have changed between a waiter's read and the start of the watch. So the start is
// published like a change, which makes the waiter read the queue again if the waiter's last read is older than the
// start.
func (w *watch) run(ctx context.Context, client *clientv3.Client, key string) error {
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

// publish replaces the watch's state, and wakes the waiters.
func (w *watch) publish(revision int64, err error) {
	previous := w.latest.Swap(&watchState{revision: revision, err: err, outdated: make(chan struct{})})
	close(previous.outdated)
}
