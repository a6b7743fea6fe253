package lock

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
)

// Owners makes owner ids of the form "client.n", unique across processes.
type Owners struct {
	// Client identifies this process's backend, so that a server can send messages to the backend's waiters.
	Client string
	count  atomic.Uint64
}

// NewOwners picks a random client id of lower-case letters and digits.
func NewOwners() *Owners { return &Owners{Client: strings.ToLower(rand.Text()[:20])} }

// Next returns an id that was never returned before.
func (o *Owners) Next() string { return o.Client + "." + strconv.FormatUint(o.count.Add(1), 36) }
