package lock

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
)

// OwnerIDs generates owner ids that are unique across processes. An id is ClientID, a dot and a counter.
type OwnerIDs struct {
	// ClientID identifies one Backend in one process. The messages that wake waiters use it to name their recipient (in
	// redisfair) or their sender (in keylock).
	ClientID string
	count    atomic.Uint64 // how many ids Next has returned
}

// NewOwnerIDs returns a generator with a random ClientID of lower-case letters and digits.
func NewOwnerIDs() *OwnerIDs { return &OwnerIDs{ClientID: strings.ToLower(rand.Text()[:20])} }

// Next returns an id that was never returned before.
func (o *OwnerIDs) Next() string { return o.ClientID + "." + strconv.FormatUint(o.count.Add(1), 36) }
