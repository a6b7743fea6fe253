package redislock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"shop/internal/lock"
)

// A Lock is a client of one Redis deployment, or of Redlock's several. A name
// is held when a majority of the servers say so, and one server is its own majority.
type Lock struct {
	config lock.Config
	policy
	owners *lock.Owners
	nodes  []*node

	stem     string   // what every key and channel begins with
	keys     []string // the hash of lines, and the counter of tickets
	channels string   // followed by a client's id, the channel on which that client is told of its turn

	inboxes   inboxes
	stop      context.CancelFunc
	listeners sync.WaitGroup
	requests  sync.WaitGroup // Redlock's, to servers that it did not wait for
}

// A policy is what sets the three locks apart.
type policy struct {
	// kind keeps them on different keys.
	kind string
	// place is how long a waiter keeps its place in line without looking again.
	place time.Duration
	// handOver is for how long after a look a waiter may take the news of its turn as the grant.
	// Its lease then counts from that look. Later, it looks again, and so starts a whole lease.
	handOver time.Duration
	// drift is taken off a lease for servers whose clocks run faster than ours.
	drift time.Duration
}

// New returns the plain lock. A waiter that is told of its turn must come and
// take the lock, which costs a round trip. In return a dead waiter is passed
// over within 750 ms, as is one that stalls for so long.
func New(server Server, config lock.Config) (*Lock, error) {
	return newLock(config, policy{kind: "plain", place: min(config.TTL, 750*time.Millisecond)}, server)
}

// NewFair returns the fair lock. A waiter keeps its place as a holder keeps its
// lease, and a release hands the lock straight to the next. Dead waiters hold up
// the line for one TTL, however many they are.
func NewFair(server Server, config lock.Config) (*Lock, error) {
	return newLock(config, policy{kind: "fair", place: config.TTL, handOver: config.TTL / 10}, server)
}

func newLock(config lock.Config, p policy, servers ...Server) (*Lock, error) {
	ctx, stop := context.WithCancel(context.Background())
	stem := fmt.Sprintf("%s:{%[1]s}:", config.Prefix)
	l := &Lock{
		config: config, policy: p, owners: lock.NewOwners(), stop: stop,
		stem: stem, keys: []string{stem + "lock:" + p.kind, stem + "token"}, channels: stem + "wake:",
	}
	for i, server := range servers {
		client, err := server.connect(l.silence())
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		n := &node{UniversalClient: client, index: i}
		l.nodes = append(l.nodes, n)
		l.listeners.Go(func() { l.listen(ctx, n) })
	}
	return l, nil
}

// silence is how long a server may take to connect or answer before the connection is given up.
// Within a lease, that leaves time to notice, find the next master and renew there.
func (l *Lock) silence() time.Duration {
	return min(max(l.config.TTL/5, 250*time.Millisecond), 5*time.Second)
}

// Contender implements lock.Backend.
func (l *Lock) Contender(names []string) lock.Contender {
	return &contender{Lock: l, quorum: newQuorum(l), owner: l.owners.Next(), names: names, packed: packNames(names)}
}

// Forget deletes the prefix's counter, which is all that does not expire.
func (l *Lock) Forget(ctx context.Context) (err error) {
	for _, n := range l.nodes {
		err = errors.Join(err, n.Del(ctx, l.keys[1]).Err())
	}
	return err
}

// Close implements lock.Backend.
func (l *Lock) Close() error {
	l.requests.Wait()
	l.stop()
	var err error
	for _, n := range l.nodes {
		err = errors.Join(err, n.Close())
	}
	l.listeners.Wait()
	return err
}
