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
	// maxPageBytes is the approximate maximum size of the response to a list request.
	maxPageBytes = 1 << 20
	// writeChunkBytes is the size of each write. stallTimeout applies to each write separately, so a slow client is not
	// mistaken for a stalled client.
	writeChunkBytes = 64 << 10
	// initialBufferBytes is the size of the first buffer for a body of unknown length.
	initialBufferBytes = 512
	// discardBodyTimeout is how long a request waits for the rest of a body that its handler did not read.
	discardBodyTimeout = 100 * time.Millisecond
)

var errBudgetFull = &order.Error{
	Code:   order.Busy,
	Detail: "this instance has too many bytes of requests and responses in flight; nothing was changed",
}

// A budgetedIO reads one request's body and writes its response, and charges both to the memory budget.
// It replaces the gin context's ResponseWriter.
type budgetedIO struct {
	gin.ResponseWriter
	account memoryAccount
	// isBodyRead says that the whole request body has been read.
	isBodyRead bool
}

// middleware installs a budgetedIO for each request.
func (b *memoryBudget) middleware(c *gin.Context) {
	rw := &budgetedIO{
		ResponseWriter: c.Writer,
		account:        memoryAccount{budget: b},
		isBodyRead:     c.Request.ContentLength == 0,
	}
	defer rw.account.releaseBuffer()
	c.Writer = rw
	c.Next()
	if !rw.isBodyRead && !rw.account.evicted {
		rw.discardBody(c.Request)
	}
}

// discardBody reads the rest of a body. Closing a connection with unread bytes causes a TCP reset, and the client
// may then lose the response. net/http discards the body only on a connection that will stay open.
func (rw *budgetedIO) discardBody(r *http.Request) {
	_ = http.NewResponseController(rw).SetReadDeadline(time.Now().Add(discardBodyTimeout))
	_, _ = io.Copy(io.Discard, r.Body)
}

func budgetedIOOf(c *gin.Context) *budgetedIO { return c.Writer.(*budgetedIO) }

// requireRoomForPage refuses a list request before its query runs, if the budget has no room for a whole page.
// It reserves nothing, since a request that waits for a database connection or an event must not block other requests.
func requireRoomForPage(list handler) handler {
	return func(c *gin.Context) (response, error) {
		if !budgetedIOOf(c).account.budget.tryMakeRoom(maxPageBytes) {
			return response{}, errBudgetFull
		}
		return list(c)
	}
}

// Unwrap is for http.ResponseController.
func (rw *budgetedIO) Unwrap() http.ResponseWriter { return rw.ResponseWriter }

// clientDisconnected reports whether the client has closed its connection.
// An eviction also cancels the request's context, but does not count as a disconnect.
func (rw *budgetedIO) clientDisconnected(r *http.Request) bool {
	return r.Context().Err() != nil && !rw.account.evicted
}

// readBody reads the request body, and fails if it is longer than maxBytes.
// A large body stays charged to the budget after readBody returns. The charge is removed when the request ends, when
// the handler calls releaseBuffer, or when a large response replaces it.
func (rw *budgetedIO) readBody(r *http.Request, maxBytes int64) ([]byte, error) {
	if r.ContentLength > maxBytes {
		return nil, &http.MaxBytesError{Limit: maxBytes}
	}
	source := http.MaxBytesReader(rw, r.Body, maxBytes)
	nextSize := initialBufferBytes
	if r.ContentLength >= 0 {
		nextSize = int(r.ContentLength) + 1 // The extra byte leaves room for the read that returns io.EOF.
	}

	var buffer []byte
	filled := 0
	for {
		if filled == len(buffer) {
			larger, ok := rw.grow(buffer, nextSize)
			if !ok {
				return nil, errBudgetFull
			}
			buffer = larger
			nextSize = min(2*nextSize, int(maxBytes)+1)
		}

		rw.account.beginIO(&rw.account.budget.blockedReads, rw.interruptRead)
		n, err := source.Read(buffer[filled:])
		rw.account.endIO()
		filled += n
		switch {
		case rw.account.evicted:
			rw.Header().Set("Connection", "close")
			return nil, errBudgetFull
		case err == io.EOF:
			rw.isBodyRead = true
			return buffer[:filled], nil
		case err != nil:
			return nil, err
		}
	}
}

// grow copies buffer into a new buffer of the given size, and reports whether the budget had room.
func (rw *budgetedIO) grow(buffer []byte, size int) (larger []byte, ok bool) {
	if !rw.account.budget.tryMakeRoom(size) {
		return nil, false
	}
	larger = make([]byte, size)
	copy(larger, buffer)
	return larger, rw.account.tryCharge(larger)
}

// Write sends data. If data is large, the request is charged for it in place of its previous buffer, even if the budget
// is full. The charge remains after Write returns.
func (rw *budgetedIO) Write(data []byte) (written int, err error) {
	rw.account.forceCharge(data)
	for chunk := range slices.Chunk(data, writeChunkBytes) {
		rw.account.beginIO(&rw.account.budget.blockedWrites, rw.interruptWrite)
		n, err := rw.ResponseWriter.Write(chunk)
		rw.account.endIO()
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// The methods below ignore errors. Setting a deadline fails only on a broken connection, which also ends any blocked
// read or write.

func (rw *budgetedIO) interruptRead() { _ = http.NewResponseController(rw).SetReadDeadline(time.Now()) }

func (rw *budgetedIO) interruptWrite() {
	rw.interruptRead() // Before its first write, net/http reads the rest of the request body, and may block there.
	_ = http.NewResponseController(rw).SetWriteDeadline(time.Now())
}
