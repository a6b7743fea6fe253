package engine

import "testing"

func TestACrowdInOneLineLeavesRoomForOthers(t *testing.T) {
	ls := newLines(4)
	joined := []*line{ls.join("hot"), ls.join("hot")}
	if ls.join("hot") != nil {
		t.Error("one line took more than half the room")
	}
	joined = append(joined, ls.join("a"), ls.join("b"))
	if ls.join("c") != nil {
		t.Error("the lines took more than all the room")
	}
	for _, l := range joined {
		ls.leave(l)
	}
	if ls.len() != 0 || len(ls.byName) != 0 {
		t.Errorf("%d requests and %d lines are left", ls.len(), len(ls.byName))
	}
}
