package stock

import (
	"context"

	"shop/internal/lock"
)

// A Guard is what keeps a product's writers apart.
type Guard struct {
	family family
	locker *lock.Locker
	gate   *lock.Gate
}

type family int

const (
	fencedLease family = iota + 1
	bareLease
	rowLock
	advisoryLock
	conditional
	processMutex
	unguarded
)

// Lease guards by a lock that can expire. Without the fence, a holder that outlives its lease oversells.
func Lease(locker *lock.Locker, fence bool) Guard {
	if fence {
		return Guard{family: fencedLease, locker: locker}
	}
	return Guard{family: bareLease, locker: locker}
}

// RowLock guards by SELECT FOR UPDATE in the writing transaction.
func RowLock() Guard { return Guard{family: rowLock} }

// AdvisoryLock guards by a transaction-scoped advisory lock. Other strategies
// ignore that lock, so its write checks the version too.
func AdvisoryLock() Guard { return Guard{family: advisoryLock} }

// Atomic takes no lock: the write subtracts, where enough is available.
func Atomic() Guard { return Guard{family: conditional} }

// Local is a control: a mutex in each process. It oversells with two instances.
func Local() Guard { return Guard{family: processMutex, gate: &lock.Gate{}} }

// None is a control: no guard at all. It oversells with one instance.
func None() Guard { return Guard{family: unguarded} }

// Queues is false for None, where queueing would itself be a guard.
func (g Guard) Queues() bool { return g.family != unguarded }

// Shares reports whether one hold on many products costs little more than a hold on one: its locks all come in one statement.
func (g Guard) Shares() bool {
	return g.family == rowLock || g.family == advisoryLock || g.family == conditional
}

// Ping reports whether the guard's lock server, if it has one, can be reached.
func (g Guard) Ping(ctx context.Context) error {
	if g.locker == nil {
		return nil
	}
	return g.locker.Ping(ctx)
}
