package keylock

import (
	"slices"
	"testing"
	"time"
)

func TestANoticeWakesOnlyThoseWhoCanGain(t *testing.T) {
	c := NewClient(time.Minute, 0)
	id := func(n string) string { return c.owners.Client + "." + n }
	all := map[string]*waiter{"first try": c.waiters.add([]string{"c"})}
	for age, w := range []struct{ id, name string }{{"oldest", "a"}, {"younger", "a"}, {"other", "b"}} {
		all[w.id] = c.waiters.add([]string{w.name})
		c.waiters.refused(all[w.id], id(w.id), time.Unix(int64(1+age), 0))
	}
	for what, test := range map[string]struct {
		release Request
		woken   []string
	}{
		"one key": {
			release: Request{Waiter: "peer.1", Keys: []string{"a"}},
			woken:   []string{"oldest"},
		},
		"many keys": {
			release: Request{Waiter: "peer.1", Keys: []string{"a", "b", "c"}},
			woken:   []string{"first try", "oldest", "other"},
		},
		"a key that nobody wants": {
			release: Request{Waiter: "peer.1", Keys: []string{"z"}},
		},
		"this process's release": {
			release: Request{Waiter: id("holder"), Keys: []string{"a"}},
		},
		"keys given back": {
			release: Request{Waiter: id("younger"), Keys: []string{"a"}, Waiting: true},
			woken:   []string{"oldest"},
		},
		"keys that it gave back itself": {
			release: Request{Waiter: id("oldest"), Keys: []string{"a"}, Waiting: true},
		},
	} {
		c.HandleNotice(test.release.Notice())
		var woken []string
		for name, w := range all {
			if len(w.wake) > 0 {
				<-w.wake
				woken = append(woken, name)
			}
		}
		slices.Sort(woken)
		if !slices.Equal(woken, test.woken) {
			t.Errorf("%s woke %q, not %q", what, woken, test.woken)
		}
	}

	c.HandleNotice(Request{Waiter: "peer.1", Keys: []string{"a", "b"}}.Notice() + ";peer.2 " + id("other"))
	if len(all["other"].wake) > 0 {
		t.Error("a waiter was woken that the server had said was not next")
	}
	c.waiters.remove(all["oldest"])
	if len(all["younger"].wake) == 0 {
		t.Error("a waiter that left did not wake the one behind it")
	}
}

func TestTheNoticeForTooManyKeysWakesEveryWaiter(t *testing.T) {
	c := NewClient(time.Minute, 0)
	a, b := c.waiters.add([]string{"a"}), c.waiters.add([]string{"b"})
	c.HandleNotice(WakeAll)
	if len(a.wake) == 0 || len(b.wake) == 0 {
		t.Error("a waiter was not woken")
	}
}
