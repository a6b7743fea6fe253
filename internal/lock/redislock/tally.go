package redislock

import (
	"fmt"
	"strings"

	"shop/internal/lock"
)

// A tally counts the servers' answers to one look, name by name.
type tally struct {
	answers          []answer // by server; zero until it has answered
	names            int
	answered, failed int
}

func newTally(servers, names int) *tally {
	return &tally{answers: make([]answer, servers), names: names}
}

func (t *tally) majority() int { return len(t.answers)/2 + 1 }

func (t *tally) pending() int { return len(t.answers) - t.answered - t.failed }

// add fails once too few servers are left to make a majority.
func (t *tally) add(r reply) error {
	if r.err == nil {
		t.answers[r.server] = r.answer
		t.answered++
		return nil
	}
	t.failed++
	switch {
	case len(t.answers)-t.failed >= t.majority():
		return nil
	case len(t.answers) == 1:
		return r.err
	}
	return fmt.Errorf("fewer than %d Redlock servers answer: %w", t.majority(), r.err)
}

// promote counts a server's news that the attempt, under ticket, is now first
// in all its lines. It reports whether that changed the server's answer.
func (t *tally) promote(server int, ticket lock.Token) bool {
	a := &t.answers[server]
	if ticket == 0 || a.ticket != ticket || !strings.Contains(a.first, "0") {
		return false
	}
	a.first = strings.Repeat("1", t.names)
	return true
}

// anyTicket makes votes count a server whatever ticket it gave.
const anyTicket lock.Token = -1

// votes is the number of servers that have the attempt first in line for a name, under ticket.
func (t *tally) votes(name int, ticket lock.Token) (n int) {
	for _, a := range t.answers {
		if name < len(a.first) && a.first[name] == '1' && (ticket == anyTicket || a.ticket == ticket) {
			n++
		}
	}
	return n
}

// count is the number of names whose votes under ticket pass a test.
func (t *tally) count(ticket lock.Token, test func(votes int) bool) (n int) {
	for name := range t.names {
		if test(t.votes(name, ticket)) {
			n++
		}
	}
	return n
}

// won is the number of names that a majority gives the attempt under ticket.
func (t *tally) won(ticket lock.Token) int {
	return t.count(ticket, func(votes int) bool { return votes >= t.majority() })
}

// decided reports whether the servers that have yet to answer can make no difference to any name.
func (t *tally) decided() bool {
	return t.count(anyTicket, func(votes int) bool { return votes < t.majority() && votes+t.pending() >= t.majority() }) == 0
}

// refused reports whether a majority has said no to some name.
func (t *tally) refused() bool {
	return t.count(anyTicket, func(votes int) bool { return t.answered-votes >= t.majority() }) > 0
}

// tickets returns the ticket that a majority gave, or zero; the highest; and whether any two differ.
func (t *tally) tickets() (agreed, highest lock.Token, differ bool) {
	for _, a := range t.answers {
		if a.ticket == 0 {
			continue
		}
		differ = differ || highest != 0 && a.ticket != highest
		highest = max(highest, a.ticket)
		same := 0
		for _, b := range t.answers {
			if b.ticket == a.ticket {
				same++
			}
		}
		if same >= t.majority() {
			agreed = a.ticket
		}
	}
	return agreed, highest, differ
}
