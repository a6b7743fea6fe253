package guard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"shop/internal/guard"
	"shop/internal/lock"
	"shop/internal/lock/pglock"
	"shop/internal/postgres"
	"shop/internal/store"
	"shop/loadtest/stack/stacktest"
)

// The stale holder must be refused even if it writes first. If tokens were stored only by writes, and not by claims,
// both writes would then succeed.
func TestStaleHolderIsRefusedInEitherOrder(t *testing.T) {
	for _, fencing := range []bool{true, false} {
		for _, staleFirst := range []bool{true, false} {
			t.Run(fmt.Sprintf("fencing=%v/staleFirst=%v", fencing, staleFirst), func(t *testing.T) {
				s := newShop(t)
				lease := guard.UnfencedLease
				if fencing {
					lease = guard.Lease
				}
				stale := s.instance(lease(s.locker())).lockAndRead("a")
				s.expireLeases()
				fresh := s.instance(lease(s.locker())).lockAndRead("a")
				var staleErr, freshErr error
				if staleFirst {
					staleErr = stale.sell()
					freshErr = fresh.sell()
				} else {
					freshErr = fresh.sell()
					staleErr = stale.sell()
				}
				s.want("the fresh write", freshErr, nil)
				if fencing {
					s.want("the stale write", staleErr, store.ErrRowsChanged)
					s.wantSold(1)
				} else {
					s.wantSold(2)
				}
			})
		}
	}
}

func TestStaleClaimIsRefusedForItsProductAloneAndIsNoTokenReset(t *testing.T) {
	s := newShop(t)
	i := s.leaseInstance()
	stale := i.enter("a", "b")
	s.wantLockKeys("missed", stale.lock())
	s.expireLeases()
	fresh := s.leaseInstance().lockAndRead("a")
	s.wantLockKeys("refused", stale.refusedClaims(), "a")
	s.want("the fresh write", fresh.sell(), nil)
	stale.lockKeys = stale.lockKeys[1:]
	s.want("the write of the other product", stale.sell(), nil)
	stale.release()
	fresh.release()
	i.lockAndRead("a")
	s.wantCount("refused claims", i.Metrics.RefusedClaims, 1)
	s.wantCount("token resets", i.Metrics.TokenResets, 0)
}

func TestTokenThatStaysLowIsAResetOfThatProduct(t *testing.T) {
	s := newShop(t)
	s.exec(`UPDATE products SET fencing_token = 9000000000000000000 WHERE sku = 'b'`)
	i := s.leaseInstance()
	first := i.enter("a", "b")
	s.wantLockKeys("missed", first.lock())
	s.wantLockKeys("refused", first.refusedClaims(), "b")
	first.release()
	s.want("the write", i.lockAndRead("a", "b").sell(), nil)
	s.wantCount("token resets", i.Metrics.TokenResets, 1)
}

func TestLostLeaseAloneDoesNotCancelTheWrite(t *testing.T) {
	s := newShop(t)
	holder := s.leaseInstance().lockAndRead("a")
	s.expireLeases()
	s.want("the write", holder.sell(), nil)
}

func TestResentWriteCannotCommitTwice(t *testing.T) {
	s := newShop(t)
	holder := s.leaseInstance().lockAndRead("a")
	s.want("the write", holder.sell(), nil)
	s.want("the resent write", holder.sell(), store.ErrRowsChanged)
	s.wantSold(1)
}

var postgresGuards = map[string]func() guard.Guard{
	"pg-row": guard.Row, "pg-advisory": guard.Advisory, "atomic": guard.Atomic, "optimistic": guard.Optimistic,
}

func TestWriteOfAnyStrategyInvalidatesEarlierReads(t *testing.T) {
	for name, newGuard := range postgresGuards {
		t.Run(name+" before a lease", func(t *testing.T) {
			s := newShop(t)
			claimed := s.leaseInstance().lockAndRead("a")
			s.want("the other write", s.instance(newGuard()).lockAndRead("a").sell(), nil)
			s.want("the lease's write", claimed.sell(), store.ErrRowsChanged)
		})
		if name == "pg-row" { // Its row locks block any other write during its critical section.
			continue
		}
		t.Run("a lease before "+name, func(t *testing.T) {
			s := newShop(t)
			other := s.instance(newGuard()).lockAndRead("a")
			s.want("the lease's write", s.leaseInstance().lockAndRead("a").sell(), nil)
			s.want("the other write", other.sell(), store.ErrRowsChanged)
		})
	}
}

func TestCartIsNotHalfWritten(t *testing.T) {
	s := newShop(t)
	cart := s.leaseInstance().lockAndRead("a", "b")
	s.exec(`UPDATE products SET version = version + 1 WHERE sku = 'b'`)
	s.want("the write", cart.sell(), store.ErrRowsChanged)
	s.wantSold(0)
}

// The new row has the token and the version that the holder read, as after a reset of the lock server.
func TestHolderFromBeforeADeletionCannotWriteTheNewProduct(t *testing.T) {
	s := newShop(t)
	guards := map[string]guard.Guard{
		"lease": guard.Lease(s.locker()), "advisory": guard.Advisory(),
		"atomic": guard.Atomic(), "optimistic": guard.Optimistic(),
	}
	for name, g := range guards {
		frozen := s.instance(g).lockAndRead("a")
		s.exec(`CREATE TEMP TABLE was AS SELECT * FROM products WHERE sku = 'a';
			DELETE FROM products WHERE sku = 'a';
			INSERT INTO products (sku, name, stocked, available, fencing_token, version)
			SELECT sku, '', 1, 1, fencing_token, version FROM was`)
		s.want(name, frozen.sell(), store.ErrRowsChanged)
		frozen.release()
	}
}

func TestRefusalThatAnImportCausesDoesNotCountAgainstTheLock(t *testing.T) {
	s := newShop(t)
	i := s.leaseInstance()
	holder := i.lockAndRead("a")
	s.exec(`UPDATE products SET version = version + 1, revision = revision + 1`)
	s.want("the write", holder.sell(), store.ErrRowsChanged)
	s.wantCount("refused writes", i.Metrics.RefusedWrites, 0)
}

// A product's locked row must cause ErrLockTimeout. It must not be reported as a missing product, nor as a
// BlockedWriteError.
func TestEveryGuardTimesOutOnALockedRowAndCheckRowLocksNamesIt(t *testing.T) {
	s := newShop(t)
	guards := map[string]guard.Guard{"redis": guard.Lease(s.locker())}
	for name, newGuard := range postgresGuards {
		guards[name] = newGuard()
	}
	s.instance(guard.Row()).lockAndRead("b")
	for name, g := range guards {
		i := s.instance(g)
		waiting := i.enter("a", "b")
		s.wantLockKeys(name, waiting.lock())
		_, err := waiting.read()
		if err == nil {
			err = waiting.sell()
		}
		s.want(name, err, store.ErrLockTimeout)
		waiting.release()

		trying := i.enter("a", "b", "missing")
		s.wantLockKeys(name, stacktest.Must(trying.session.CheckRowLocks(t.Context(), trying.lockKeys, 0))(t), "b")
		trying.release()
	}
}

func TestTwoRefusedWritesLeadToOneTransaction(t *testing.T) {
	for _, fallbackCommits := range []bool{true, false} {
		s := newShop(t)
		i := s.leaseInstance()
		for round := range 4 {
			holder := i.lockAndRead("a")
			const raiseVersion = `SET lock_timeout = 100; UPDATE products SET version = version + 1`
			otherWrite := s.schema.Exec(t.Context(), raiseVersion)
			fallback := round == 2
			switch {
			case postgres.IsLockTimeout(otherWrite) != fallback:
				t.Fatalf("in round %d another writer got %v", round, otherWrite)
			case !fallback:
				s.want("the write", holder.sell(), store.ErrRowsChanged)
			case fallbackCommits:
				s.want("the fallback's write", holder.sell(), nil)
			}
			holder.release()
		}
		s.wantCount("fallbacks", i.Metrics.Fallbacks, 1)
	}
}

// A claim commits without waiting for the disk. That must never carry over to a write.
func TestWritesWaitForTheDisk(t *testing.T) {
	s := newShop(t)
	s.exec(`ALTER TABLE movements ADD CHECK (current_setting('synchronous_commit') = 'on')`)
	i := s.leaseInstance()
	for _, refusals := range []int{0, 2} { // After two refusals, the claim and the write share a transaction.
		s.exec(`UPDATE products SET available = 1`)
		for round := range refusals + 1 {
			holder := i.lockAndRead("a")
			var want error
			if round < refusals {
				s.exec(`UPDATE products SET version = version + 1`)
				want = store.ErrRowsChanged
			}
			s.want("the write", holder.sell(), want)
			holder.release()
		}
	}
	s.wantSold(2)
}

// No PostgreSQL timeout ends a session whose client stalls before it sends the pipeline's Sync message.
func TestStalledPipelineDoesNotBlockTheProduct(t *testing.T) {
	for statement, guardOf := range map[string]func(*shop) guard.Guard{
		`UPDATE products SET version = version + 1`: func(*shop) guard.Guard { return guard.Row() },
		`INSERT INTO locks VALUES ('shop', 'product/a', 'cut', '1 s', now())`: func(s *shop) guard.Guard {
			config := lock.Config{Prefix: "shop", TTL: s.ttl}
			pool := stacktest.Must(s.db.LeasePool(s.ttl))(t)
			locker := lock.New(pglock.New(pool, config), lock.Options{Config: config})
			t.Cleanup(func() { _ = locker.Close() })
			return guard.Lease(locker)
		},
	} {
		s := newShop(t)
		s.ttl = time.Second
		i := s.instance(guardOf(s))
		stalled := stacktest.Must(i.WritePool.Connect(t.Context()))(t)
		defer stalled.Close(t.Context())
		pipeline := stalled.PgConn().StartPipeline(t.Context())
		pipeline.SendQueryParams(statement, nil, nil, nil, nil)
		pipeline.SendFlushRequest()
		stacktest.Check(t, pipeline.Flush())
		stacktest.Must(stacktest.Must(pipeline.GetResults())(t).(*pgconn.ResultReader).Close())(t)

		stacktest.Eventually(t, "a sale", func() bool {
			holder := i.enter("a")
			defer holder.release()
			missed, err := holder.Lock(t.Context(), holder.lockKeys, timeout)
			if err != nil || missed != nil {
				return false
			}
			_, err = holder.read()
			return err == nil && holder.sell() == nil
		})
		s.wantCount("ended sessions", i.Metrics.EndedSessions, 1)
	}
}
