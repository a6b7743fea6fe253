package api

import (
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

var (
	errUnknownEvent = invalid("cursor", "names an event that this database does not have: "+
		"the cursor is from another database, or this one was restored to an earlier state. "+
		"Start again without a cursor")
	errEventsPruned = &order.Error{
		Code: codeCursorExpired,
		Detail: "events after this cursor have been pruned; start again without a cursor, " +
			"and rebuild your copy from the products and orders",
	}
	errFeedUnavailable = &order.Error{
		Code:   order.Unavailable,
		Detail: "PostgreSQL is failing (see /readyz and the log); ask again with the same cursor",
	}
)

func (a *api) listEvents(c *gin.Context) (response, error) {
	query, err := readEventQuery(c)
	if err != nil {
		return response{}, err
	}
	query.Stop = a.Stopping
	extendWriteDeadline(c, query.Wait)

	page, err := a.Feed.Read(c.Request.Context(), query)
	switch {
	case errors.Is(err, feed.ErrInvalidCursor):
		return response{}, errUnknownEvent
	case errors.Is(err, feed.ErrPruned):
		return response{}, errEventsPruned
	case err != nil:
		if c.Request.Context().Err() == nil {
			a.Log.Warn("events could not be read", "error", err)
		}
		return response{}, errFeedUnavailable
	}

	// The events are already encoded, and other clients may share them, so only the envelope is built here.
	suffix := `],"next_cursor":"` + encodeCursor("events", page.Next.String()) + "\"}\n"
	body := rawJSON{prefix: []byte(`{"events":[`), content: page.Events, suffix: []byte(suffix)}
	return response{status: http.StatusOK, body: body}, nil
}

func readEventQuery(c *gin.Context) (feed.Query, error) {
	params, err := readListQuery(c, "events", "sku", "wait")
	if err != nil {
		return feed.Query{}, err
	}

	query := feed.Query{SKU: params.values.Get("sku"), Limit: params.limit, FromOldest: params.after == ""}
	if params.after != "" {
		query.After, err = feed.ParseCursor(params.after)
		if err != nil {
			return feed.Query{}, errInvalidCursor
		}
	}
	query.Wait, err = parseWait(params.values.Get("wait"))
	if err != nil {
		return feed.Query{}, err
	}
	if query.SKU != "" {
		return query, stock.CheckSKU(query.SKU)
	}
	return query, nil
}

func parseWait(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	wait, err := strconv.ParseFloat(text, 64)
	inRange := wait >= 0 && wait <= maxWaitSeconds // This is false for NaN.
	if err != nil || !inRange {
		return 0, invalid("wait", "must be a number of seconds from 0 to 30, without a unit")
	}
	return time.Duration(wait * float64(time.Second)), nil
}

// extendWriteDeadline sets the write deadline to d from now, plus some slack.
// The server's default deadline is sized for orders, and may be too short for a long poll or an import.
func extendWriteDeadline(c *gin.Context, d time.Duration) {
	const slack = 30 * time.Second
	// Setting a deadline fails only if the connection has already failed.
	_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(d + slack))
}
