package zklock

import (
	"maps"
	"sync"

	"shop/internal/lock/queuelock"
)

// A nodeCache caches the lock keys that each node lists, because reading a node costs a request.
// A list only shrinks, so a node that once listed none of an attempt's keys need not be read again.
// The zero value is ready.
type nodeCache struct {
	mu      sync.Mutex
	entries map[string]queuelock.Entry
}

func (c *nodeCache) get(node string) (queuelock.Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries[node]
	return entry, ok
}

func (c *nodeCache) put(entry queuelock.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[string]queuelock.Entry{}
	}
	c.entries[entry.ID] = entry
}

// keepOnly removes the nodes that are not in listed, which has the nodes that are still in the queue.
func (c *nodeCache) keepOnly(listed map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(node string, _ queuelock.Entry) bool { return !listed[node] })
}
