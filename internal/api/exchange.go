package api

import (
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"shop/internal/order"
)

const (
	// pageBytes is the approximate limit on the size of one page of a list.
	pageBytes = 1 << 20
	// writeBytes is the size of each write. Writing in parts distinguishes a slow client from a stalled client.
	writeBytes = 64 << 10
	// firstReadBytes is the size of the first buffer for a body of unknown length.
	firstReadBytes = 512
	// unreadBodyWait is how long a request waits for the rest of a body that its handler did not read.
	unreadBodyWait = 100 * time.Millisecond
)

var errNoRoom = &order.Error{
	Code:   order.Busy,
	Detail: "this instance has too many bytes of requests and answers in flight; nothing was changed",
}

// An exchange reads one request's body and writes its answer, within the budget.
type exchange struct {
	gin.ResponseWriter
	share share
	// bodyRead says that the whole body has been read.
	bodyRead bool
}

// attachExchange is the middleware that gives each request its exchange.
func (b *budget) attachExchange(c *gin.Context) {
	e := &exchange{
		ResponseWriter: c.Writer,
		share:          share{budget: b},
		bodyRead:       c.Request.ContentLength == 0,
	}
	defer e.share.release()
	c.Writer = e
	c.Next()
	if !e.bodyRead && !e.share.dropped {
		e.discardBody(c.Request)
	}
}

// discardBody reads the rest of a body. Closing a connection with unread bytes causes a TCP reset, and the client
// may then lose the answer. net/http discards the body only on a connection that will stay open.
func (e *exchange) discardBody(r *http.Request) {
	_ = http.NewResponseController(e).SetReadDeadline(time.Now().Add(unreadBodyWait))
	_, _ = io.Copy(io.Discard, r.Body)
}

func exchangeOf(c *gin.Context) *exchange { return c.Writer.(*exchange) }

// ifRoomForPage refuses a list request before its query runs, if the budget has no room for a whole page.
// No room is reserved, since a request that waits for a connection or an event must not block other requests.
func ifRoomForPage(list handler) handler {
	return func(c *gin.Context) (reply, error) {
		if !exchangeOf(c).share.budget.hasRoom(pageBytes) {
			return reply{}, errNoRoom
		}
		return list(c)
	}
}

// Unwrap is for http.ResponseController.
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

// abandoned reports whether the client has hung up.
// Dropping a request to make room also ends its context, but does not count as hanging up.
func (e *exchange) abandoned(r *http.Request) bool {
	return r.Context().Err() != nil && !e.share.dropped
}

// readBody reads a body, and fails if the body is longer than the limit most.
// The budget counts the body until the answer replaces it.
func (e *exchange) readBody(r *http.Request, most int64) ([]byte, error) {
	if r.ContentLength > most {
		return nil, &http.MaxBytesError{Limit: most}
	}
	source := http.MaxBytesReader(e, r.Body, most)
	nextSize := firstReadBytes
	if r.ContentLength >= 0 {
		nextSize = int(r.ContentLength) + 1 // The extra byte leaves room for the read that returns io.EOF.
	}

	var buffer []byte
	filled := 0
	for {
		if filled == len(buffer) {
			larger, ok := e.grow(buffer, nextSize)
			if !ok {
				return nil, errNoRoom
			}
			buffer = larger
			nextSize = min(2*nextSize, int(most)+1)
		}

		e.share.beginWait(&e.share.budget.receiving, e.interruptRead)
		n, err := source.Read(buffer[filled:])
		e.share.endWait()
		filled += n
		switch {
		case e.share.dropped:
			e.Header().Set("Connection", "close")
			return nil, errNoRoom
		case err == io.EOF:
			e.bodyRead = true
			return buffer[:filled], nil
		case err != nil:
			return nil, err
		}
	}
}

// grow copies buffer into a new buffer of the given size, and reports whether the budget had room.
func (e *exchange) grow(buffer []byte, size int) (larger []byte, ok bool) {
	if !e.share.budget.hasRoom(size) {
		return nil, false
	}
	larger = make([]byte, size)
	copy(larger, buffer)
	return larger, e.share.tryHold(larger)
}

// Write sends text. The budget counts the text until the request ends, whether or not there is room.
func (e *exchange) Write(text []byte) (written int, err error) {
	e.share.hold(text)
	for part := range slices.Chunk(text, writeBytes) {
		e.share.beginWait(&e.share.budget.sending, e.interruptWrite)
		n, err := e.ResponseWriter.Write(part)
		e.share.endWait()
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Setting a deadline fails only if the connection has failed, which ends the wait too.

func (e *exchange) interruptRead() { _ = http.NewResponseController(e).SetReadDeadline(time.Now()) }

func (e *exchange) interruptWrite() {
	e.interruptRead() // before its first write, net/http reads what is left of the body
	_ = http.NewResponseController(e).SetWriteDeadline(time.Now())
}
