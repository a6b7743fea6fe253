package etcdlock_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestLockingResumesWhileOneMemberOfThreeIsFrozen(t *testing.T) {
	const ttl = 5 * time.Second
	for _, role := range []string{"follower", "leader"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			cluster := stacktest.Must(stacktest.New(t).Etcd(t.Context(), 3, nil))(t)
			frozen := stacktest.Must(cluster.Leader(t.Context()))(t)
			if role == "follower" {
				frozen = cluster.Group[(slices.Index(cluster.Group, frozen)+1)%3]
			}
			lockers := []*lock.Locker{newLocker(t, ttl, cluster.Addrs()...)}
			// Two more lockers choose the member that will freeze, because no other member answers them at first.
			for range 2 {
				endpoints := []string{frozen.Addr}
				var others []*stack.Proxy
				for _, member := range cluster.Group {
					if member != frozen {
						proxy := stacktest.Proxy(t, member.Addr)
						proxy.Set(stack.Down)
						endpoints = append(endpoints, proxy.Addr)
						others = append(others, proxy)
					}
				}
				l := newLocker(t, ttl, endpoints...)
				stacktest.Check(t, l.Ping(t.Context()))
				for _, proxy := range others {
					proxy.Set(stack.Up)
				}
				lockers = append(lockers, l)
			}
			locktest.CheckLockingResumes(t, lockers, frozen.Freeze, 2*ttl)
		})
	}
}

func TestPingFailsWhileEtcdIsFull(t *testing.T) {
	t.Parallel()
	endpoints := stacktest.Must(stacktest.New(t).Etcd(t.Context(), 1, nil))(t).Addrs()
	l := newLocker(t, time.Minute, endpoints...)
	client := adminClient(t, endpoints)
	holder := stacktest.Must(l.Acquire(t.Context(), "a"))(t)
	member := stacktest.Must(client.Status(t.Context(), endpoints[0]))(t).Header.MemberId
	stacktest.Must(pb.NewMaintenanceClient(client.ActiveConnection()).Alarm(t.Context(),
		&pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, MemberID: member, Alarm: pb.AlarmType_NOSPACE}))(t)
	mustFailWith(t, l, rpctypes.ErrNoSpace)
	stacktest.Check(t, holder.Release())

	alarm := &clientv3.AlarmMember{MemberID: member, Alarm: pb.AlarmType_NOSPACE}
	stacktest.Must(client.AlarmDisarm(t.Context(), alarm))(t)
	stacktest.Check(t, l.Ping(t.Context()))
	stacktest.Check(t, stacktest.Must(l.TryAcquire(t.Context(), "a"))(t).Release())
}

// mustFailWith checks that both Ping and Acquire fail with want.
func mustFailWith(t *testing.T, l *lock.Locker, want error) {
	t.Helper()
	if err := l.Ping(t.Context()); !errors.Is(err, want) {
		t.Errorf("Ping returned %v, not %v", err, want)
	}
	if _, err := l.Acquire(t.Context(), "b"); !errors.Is(err, want) {
		t.Errorf("Acquire returned %v, not %v", err, want)
	}
}

func TestPingAddsNoRevision(t *testing.T) {
	endpoints := stacktest.Etcd(t).Addrs()
	l := newLocker(t, time.Minute, endpoints...)
	client := adminClient(t, endpoints)
	before := stacktest.Must(client.Get(t.Context(), "any"))(t).Header.Revision
	for range 100 {
		stacktest.Check(t, l.Ping(t.Context()))
	}
	// The leases of earlier tests may expire meanwhile, which adds a few revisions.
	if added := stacktest.Must(client.Get(t.Context(), "any"))(t).Header.Revision - before; added >= 100 {
		t.Fatalf("100 pings added %d revisions", added)
	}
}

func TestPingReportsWhyAMemberIsUnreachable(t *testing.T) {
	t.Parallel()
	certs := stacktest.Certs(t)
	addr := stacktest.Must(stacktest.New(t).Etcd(t.Context(), 1, certs))(t).Addrs()[0]
	l := newLocker(t, time.Minute, "https://"+addr) // the system's roots do not know the certificate
	stacktest.Eventually(t, "Ping names the member and the certificate", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		err := l.Ping(ctx)
		return err != nil && strings.Contains(err.Error(), addr) && strings.Contains(err.Error(), "unknown authority")
	})
}
