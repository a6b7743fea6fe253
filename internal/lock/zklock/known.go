package zklock

import (
	"sync"

	"shop/internal/lock/line"
)

// knownNodes remembers what the line's nodes listed, because each costs a
// request to read. A list only shrinks, so a node that once listed none of an
// attempt's names need not be read again. The zero value is ready.
type knownNodes struct {
	mu      sync.Mutex
	entries map[string]line.Entry
}

func (k *knownNodes) get(node string) (line.Entry, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	entry, ok := k.entries[node]
	return entry, ok
}

func (k *knownNodes) put(entry line.Entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.entries == nil {
		k.entries = map[string]line.Entry{}
	}
	k.entries[entry.ID] = entry
}

// keepOnly forgets the nodes that have left the line.
func (k *knownNodes) keepOnly(listed map[string]bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for node := range k.entries {
		if !listed[node] {
			delete(k.entries, node)
		}
	}
}
