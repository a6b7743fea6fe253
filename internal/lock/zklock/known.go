package zklock

import (
	"maps"
	"sync"

	"shop/internal/lock/queuelock"
)

// knownNodes caches the lock keys that each node lists, because reading a node costs a request.
// A list only shrinks, so a node that once listed none of an attempt's keys need not be read again.
// The zero value is ready.
type knownNodes struct {
	mu      sync.Mutex
	entries map[string]queuelock.Entry
}

func (k *knownNodes) get(node string) (queuelock.Entry, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	entry, ok := k.entries[node]
	return entry, ok
}

func (k *knownNodes) put(entry queuelock.Entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.entries == nil {
		k.entries = map[string]queuelock.Entry{}
	}
	k.entries[entry.ID] = entry
}

// keepOnly forgets the nodes that have left the queue.
func (k *knownNodes) keepOnly(listed map[string]bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.entries, func(node string, _ queuelock.Entry) bool { return !listed[node] })
}
