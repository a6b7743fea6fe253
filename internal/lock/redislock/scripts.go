package redislock

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

var (
	//go:embed lines.lua
	linesSource string
	//go:embed look.lua
	lookSource string
	//go:embed leave.lua
	leaveSource string

	lookScript  = redis.NewScript(linesSource + lookSource)
	leaveScript = redis.NewScript(linesSource + leaveSource)
)

// A lookMode says what a look does besides extending the attempt's deadline.
type lookMode string

const (
	// wait joins every line, and stays.
	wait lookMode = "wait"
	// take joins the empty lines, and leaves those in which the attempt is not first.
	take lookMode = "take"
	// keep is take that joins nothing, so an attempt that is gone stays gone.
	keep lookMode = "keep"
)

// An answer is where an attempt stands on one server.
type answer struct {
	// ticket is zero if the attempt stands in no line.
	ticket lock.Token
	// expiry is how long until an attempt ahead can run out, which publishes nothing.
	expiry time.Duration
	// first has a byte for each name asked about: '1' if the attempt is first in its line, or else '0'.
	first string
	err   error
}

// packNames makes one argument of all the names. Quoting keeps newlines out of them, and sets them apart from owners.
func packNames(names []string) string {
	var list []byte
	for i, name := range names {
		if i > 0 {
			list = append(list, '\n')
		}
		list = strconv.AppendQuote(list, name)
	}
	return string(list)
}

// look runs look.lua. If target is above the attempt's ticket, the attempt moves back to it.
func (l *Lock) look(ctx context.Context, n *node, owner, names string, mode lookMode, target lock.Token) answer {
	reply, err := n.run(ctx, lookScript, l.keys, owner, l.channels, names, string(mode),
		l.config.TTL.Milliseconds(), l.place.Milliseconds(), int64(target)).Slice()
	if err != nil {
		return answer{err: err}
	}
	if len(reply) != 3 {
		return answer{err: fmt.Errorf("the lock script answered %v", reply)}
	}
	ticket, _ := reply[0].(int64)
	expiry, _ := reply[1].(int64)
	first, _ := reply[2].(string)
	return answer{ticket: lock.Token(ticket), expiry: time.Duration(expiry) * time.Millisecond, first: first}
}

func (l *Lock) leave(ctx context.Context, n *node, owner string) answer {
	return answer{err: n.run(ctx, leaveScript, l.keys[:1], owner, l.channels).Err()}
}
