package keylock

import (
	"slices"
	"testing"
	"time"
)

func TestANoticeWakesOnlyTheOldestWaiterForEachKey(t *testing.T) {
	c := NewClient(time.Minute, 0)
	id := func(n string) string { return c.ownerIDs.ClientID + "." + n }
	all := map[string]*waiter{"first try": c.waiters.add([]string{"c"})}
	for i, w := range []struct{ id, key string }{{"oldest", "a"}, {"younger", "a"}, {"other", "b"}} {
		all[w.id] = c.waiters.add([]string{w.key})
		c.waiters.recordRefusal(all[w.id], id(w.id), time.Unix(int64(1+i), 0))
	}
	for what, test := range map[string]struct {
		release Request
		woken   []string
	}{
		"one key": {
			release: Request{WaiterID: "peer.1", Keys: []string{"a"}},
			woken:   []string{"oldest"},
		},
		"many keys": {
			release: Request{WaiterID: "peer.1", Keys: []string{"a", "b", "c"}},
			woken:   []string{"first try", "oldest", "other"},
		},
		"a key that nobody wants": {
			release: Request{WaiterID: "peer.1", Keys: []string{"z"}},
		},
		"this process's release": {
			release: Request{WaiterID: id("holder"), Keys: []string{"a"}},
		},
		"keys that a younger waiter released before retrying": {
			release: Request{WaiterID: id("younger"), Keys: []string{"a"}, WillRetry: true},
			woken:   []string{"oldest"},
		},
		"keys that the oldest waiter released before retrying": {
			release: Request{WaiterID: id("oldest"), Keys: []string{"a"}, WillRetry: true},
		},
	} {
		c.HandleNotice(test.release.Notice())
		var woken []string
		for name, w := range all {
			if len(w.wakeUp) > 0 {
				<-w.wakeUp
				woken = append(woken, name)
			}
		}
		slices.Sort(woken)
		if !slices.Equal(woken, test.woken) {
			t.Errorf("%s woke %q, not %q", what, woken, test.woken)
		}
	}

	c.HandleNotice(Request{WaiterID: "peer.1", Keys: []string{"a", "b"}}.Notice() + ";peer.2 " + id("other"))
	if len(all["other"].wakeUp) > 0 {
		t.Error("the notice woke a waiter that it listed as blocked")
	}
	c.waiters.remove(all["oldest"])
	if len(all["younger"].wakeUp) == 0 {
		t.Error("a waiter that left did not wake the one behind it")
	}
}

func TestWakeAllWakesEveryWaiter(t *testing.T) {
	c := NewClient(time.Minute, 0)
	a, b := c.waiters.add([]string{"a"}), c.waiters.add([]string{"b"})
	c.HandleNotice(WakeAll)
	if len(a.wakeUp) == 0 || len(b.wakeUp) == 0 {
		t.Error("a waiter was not woken")
	}
}
