package api

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"shop/internal/stock"
	"shop/internal/store"
)

// A page is the query of a list route.
type page struct {
	query url.Values
	limit int
	after string // what the cursor stands for; empty on the first page
}

var errCursor = invalid("cursor", "must be a next_cursor from this list")

// readPage refuses parameters that it does not know: a misspelt filter would list everything, and so would an empty one.
func readPage(c *gin.Context, list string, filters ...string) (page, error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return page{}, invalid("query", err.Error())
	}
	known := append([]string{"limit", "cursor"}, filters...)
	for name, values := range query {
		if !slices.Contains(known, name) {
			return page{}, invalid(name, "unknown parameter; this list takes "+strings.Join(known, ", "))
		}
		if slices.Contains(filters, name) && slices.Contains(values, "") {
			return page{}, invalid(name, "must not be empty; give a value, or leave the parameter out")
		}
		if len(values) > 1 && (list != "products" || name != "sku") {
			return page{}, invalid(name, "must be given once")
		}
	}
	p := page{query: query, limit: 100}
	if text := query.Get("limit"); text != "" {
		if p.limit, err = strconv.Atoi(text); err != nil || p.limit < 1 || p.limit > 1000 {
			return p, invalid("limit", "must be a whole number from 1 to 1000")
		}
	}
	if cursor := query.Get("cursor"); cursor != "" {
		text, err := base64.RawURLEncoding.DecodeString(cursor)
		after, ours := strings.CutPrefix(string(text), list+":")
		if err != nil || !ours || stock.CheckID("cursor", after) != nil {
			return p, errCursor
		}
		p.after = after
	}
	return p, nil
}

// nextCursor is nil on the last page.
func nextCursor[T any](page store.Page[T], list string, key func(T) string) *string {
	if !page.More {
		return nil
	}
	return new(encodeCursor(list, key(page.Items[len(page.Items)-1])))
}

func encodeCursor(list, after string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(list + ":" + after))
}
