package api

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"shop/internal/feed"
	"shop/internal/order"
	"shop/internal/stock"
)

const maxWaitSeconds = 30

func (a *api) listEvents(c *gin.Context) (reply, error) {
	q, err := readEventQuery(c)
	if err != nil {
		return reply{}, err
	}
	q.Stop = a.Stopping
	allowAnswerIn(c, q.Wait)
	page, err := a.Feed.Read(c.Request.Context(), q)
	switch {
	case errors.Is(err, feed.ErrCursor):
		return reply{}, invalid("cursor", "names an event that this database does not have: it is another's, or this one was set back. Start again without a cursor")
	case errors.Is(err, feed.ErrPruned):
		return reply{}, &order.Error{Code: cursorExpired, Detail: "events after this cursor have been pruned; start again without a cursor, and rebuild your copy from the products and orders"}
	case err != nil:
		if c.Request.Context().Err() == nil {
			a.Log.Warn("events could not be read", "error", err)
		}
		return reply{}, &order.Error{Code: order.Unavailable, Detail: "PostgreSQL is failing (see /readyz and the log); ask again with the same cursor"}
	}
	end := `],"next_cursor":"` + encodeCursor("events", page.Next.String()) + "\"}\n"
	body := rawJSON{start: []byte(`{"events":[`), middle: page.Events, end: []byte(end)}
	return reply{status: http.StatusOK, body: body}, nil
}

func readEventQuery(c *gin.Context) (feed.Query, error) {
	page, err := readPage(c, "events", "sku", "wait")
	if err != nil {
		return feed.Query{}, err
	}
	q := feed.Query{SKU: page.query.Get("sku"), Limit: page.limit, FromOldest: page.after == ""}
	if page.after != "" {
		if q.After, err = feed.ParseCursor(page.after); err != nil {
			return q, errCursor
		}
	}
	seconds, err := strconv.ParseFloat(cmp.Or(page.query.Get("wait"), "0"), 64)
	if inRange := seconds >= 0 && seconds <= maxWaitSeconds; err != nil || !inRange {
		return q, invalid("wait", "must be a number of seconds from 0 to 30, without a unit")
	}
	q.Wait = time.Duration(seconds * float64(time.Second))
	if q.SKU != "" {
		return q, stock.CheckSKU(q.SKU)
	}
	return q, nil
}

// allowAnswerIn replaces the server's limit on writing the answer, which is set for requests that take no longer than a sale.
func allowAnswerIn(c *gin.Context, d time.Duration) {
	const slack = 30 * time.Second
	_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(d + slack)) // it fails only if the connection has
}
