package engine

import "testing"

func TestOneFullQueueLeavesRoomForOthers(t *testing.T) {
	queues := newRowQueues(4)
	joined := []*rowQueue{queues.join("hot"), queues.join("hot")}
	if queues.join("hot") != nil {
		t.Error("one queue took more than half the room")
	}
	joined = append(joined, queues.join("a"), queues.join("b"))
	if queues.join("c") != nil {
		t.Error("the queues took more than all the room")
	}
	for _, q := range joined {
		queues.leave(q)
	}
	if queues.len() != 0 || len(queues.byName) != 0 {
		t.Errorf("%d requests and %d queues are left", queues.len(), len(queues.byName))
	}
}
