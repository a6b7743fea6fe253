package lock

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
)

// OwnerIDs generates owner ids that are unique across processes. An id is ClientID, a dot and a counter.
type OwnerIDs struct {
	// ClientID identifies one Backend in one process. A server uses it to send messages to that Backend's waiters.
	ClientID string
	count    atomic.Uint64
}

// NewOwnerIDs returns a generator with a random ClientID of lower-case letters and digits.
func NewOwnerIDs() *OwnerIDs { return &OwnerIDs{ClientID: strings.ToLower(rand.Text()[:20])} }

// Next returns an id that was never returned before.
func (o *OwnerIDs) Next() string { return o.ClientID + "." + strconv.FormatUint(o.count.Add(1), 36) }
