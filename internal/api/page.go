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

const (
	defaultPageLimit = 100
	maxPageLimit     = 1000
)

// A page is the query of a list route.
type page struct {
	query url.Values
	limit int
	// after is the position that the cursor encodes. It is empty on the first page.
	after string
}

var errCursor = invalid("cursor", "must be a next_cursor from this list")

// readPage reads the query of the named list, which takes the given filters.
func readPage(c *gin.Context, list string, filters ...string) (page, error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return page{}, invalid("query", err.Error())
	}
	if err := checkParameters(query, list, filters); err != nil {
		return page{}, err
	}

	p := page{query: query, limit: defaultPageLimit}
	if text := query.Get("limit"); text != "" {
		p.limit, err = strconv.Atoi(text)
		if err != nil || p.limit < 1 || p.limit > maxPageLimit {
			return p, invalid("limit", "must be a whole number from 1 to 1000")
		}
	}
	if cursor := query.Get("cursor"); cursor != "" {
		p.after, err = decodeCursor(list, cursor)
	}
	return p, err
}

// checkParameters refuses unknown, empty and repeated parameters.
// Ignoring a misspelt or empty filter would list everything.
func checkParameters(query url.Values, list string, filters []string) error {
	known := append([]string{"limit", "cursor"}, filters...)
	for name, values := range query {
		if !slices.Contains(known, name) {
			return invalid(name, "unknown parameter; this list takes "+strings.Join(known, ", "))
		}
		if slices.Contains(filters, name) && slices.Contains(values, "") {
			return invalid(name, "must not be empty; give a value, or leave the parameter out")
		}
		repeatable := list == "products" && name == "sku"
		if len(values) > 1 && !repeatable {
			return invalid(name, "must be given once")
		}
	}
	return nil
}

// nextCursor returns the cursor of the page that follows found, or nil if found is the last page.
func nextCursor[T any](found store.Page[T], list string, position func(T) string) *string {
	if !found.More {
		return nil
	}
	last := found.Items[len(found.Items)-1]
	return new(encodeCursor(list, position(last)))
}

func encodeCursor(list, after string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(list + ":" + after))
}

func decodeCursor(list, cursor string) (after string, err error) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return "", errCursor
	}
	after, fromThisList := strings.CutPrefix(string(text), list+":")
	if !fromThisList || stock.CheckID("cursor", after) != nil {
		return "", errCursor
	}
	return after, nil
}
