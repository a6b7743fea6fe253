package redislock

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"shop/internal/lock"
)

type contender struct {
	*Lock
	quorum quorum
	owner  string
	names  []string // those asked for, and after Acquire those won
	packed string   // the same, as the scripts take them
	// target is the ticket to move back to, once Redlock's servers have given different ones.
	target lock.Token
}

// A round is one look at every server.
type round struct {
	*tally
	sent    time.Time
	replies <-chan reply
}

func (c *contender) lookAround(mode lookMode, target lock.Token) round {
	sent, packed := time.Now(), c.packed
	return round{newTally(len(c.nodes), len(c.names)), sent, c.quorum.send(func(ctx context.Context, n *node, _ bool) answer {
		return c.look(ctx, n, c.owner, packed, mode, target)
	})}
}

func (c *contender) Acquire(ctx context.Context, patience time.Duration) (lock.Grant, error) {
	if patience > 0 {
		began := time.Now()
		box := c.inboxes.open(c.owner, len(c.nodes))
		defer c.inboxes.close(c.owner)
		for left := patience; left > 0; left = patience - time.Since(began) {
			r := c.lookAround(wait, c.target)
			won, err := c.follow(ctx, r, box, left)
			if err != nil {
				return lock.Grant{}, err
			}
			if won {
				return c.grant(r)
			}
		}
	}
	return c.takeWhatIsFree(ctx)
}

// follow hears a round's replies, and the news of the attempt's turn. It returns
// true once every name is won, and false when it is time to look again.
func (c *contender) follow(ctx context.Context, r round, box *inbox, patience time.Duration) (bool, error) {
	next := min(patience, c.place/3) // counted from the round's start
	timer := time.NewTimer(next)
	defer timer.Stop()
	for handedOver := false; ; {
		// Until a majority has answered, another look could only queue behind this one.
		due, missed := timer.C, box.missed
		if r.answered < r.majority() {
			due, missed = nil, nil
		}
		select {
		case reply := <-r.replies:
			if err := r.add(reply); err != nil {
				return false, err
			}
			if reply.err == nil {
				next = min(next, time.Since(r.sent)+reply.expiry)
				timer.Reset(next - time.Since(r.sent))
			}
		case <-box.news:
		case <-missed:
			return false, nil
		case <-due:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
		for server := range box.turns {
			handedOver = r.promote(server, lock.Token(box.turns[server].Load())) || handedOver
		}
		agreed, highest, differ := r.tickets()
		switch {
		case r.won(agreed) == len(c.names):
			return !handedOver || time.Since(r.sent) < c.handOver, nil
		case differ && r.answered >= r.majority():
			c.aimAbove(highest)
			return false, nil
		}
	}
}

// aimAbove picks the ticket to move back to. Two attempts that crossed have seen the same highest, and chance parts them.
func (c *contender) aimAbove(highest lock.Token) { c.target = highest + 1 + rand.N[lock.Token](4096) }

// takeWhatIsFree ends the waiting, or is all of a try.
func (c *contender) takeWhatIsFree(ctx context.Context) (lock.Grant, error) {
	for {
		r := c.lookAround(take, c.target)
		if err := collect(ctx, r.replies, r.tally, stragglers, r.decided); err != nil {
			return lock.Grant{}, err
		}
		agreed, highest, _ := r.tickets()
		if r.won(agreed) == r.won(anyTicket) {
			return c.grant(r)
		}
		c.aimAbove(highest)
	}
}

func (c *contender) grant(r round) (lock.Grant, error) {
	grant := lock.Grant{Tokens: make(map[string]lock.Token, len(c.names)), Sent: r.sent, TTL: c.config.TTL - c.drift}
	if time.Since(r.sent) >= grant.TTL {
		return lock.Grant{}, errors.New("the lease ran out while it was being taken")
	}
	ticket, _, _ := r.tickets()
	won, strays := make([]string, 0, len(c.names)), false
	for i, name := range c.names {
		if r.votes(i, ticket) >= r.majority() {
			grant.Tokens[name], won = ticket, append(won, name)
		} else if r.votes(i, anyTicket) > 0 {
			strays = true
		}
	}
	if len(won) > 0 && len(won) < len(c.names) {
		c.names, c.packed = won, packNames(won)
		// What a minority gave goes back now. If it is a late server's, the next renewal or the release sees to it.
		if strays {
			c.lookAround(keep, 0)
		}
	}
	return grant, nil
}

func (c *contender) Renew(ctx context.Context) error {
	// If some of Redlock's majority are silent, the lease is still valid, so free servers may stand in for them.
	// A slow one gets half of a renewal's time first, since it may be about to say that the lease is gone.
	for _, mode := range []lookMode{keep, take} {
		r := c.lookAround(mode, 0)
		if err := collect(ctx, r.replies, r.tally, c.config.TTL/8, r.decided); err != nil {
			return err
		}
		if r.won(anyTicket) == len(c.names) {
			return nil
		}
		if r.refused() {
			return lock.ErrLost
		}
	}
	return errors.New("no majority confirmed the lease")
}

func (c *contender) Leave(ctx context.Context) error {
	return c.quorum.confirm(ctx, func(ctx context.Context, n *node, present bool) answer {
		if !present {
			return answer{}
		}
		return c.leave(ctx, n, c.owner)
	})
}
