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

// A listQuery is the parsed query string of a list route.
type listQuery struct {
	values url.Values
	limit  int
	// after is the position that the cursor encodes, such as the previous page's last SKU. It is empty on the first
	// page.
	after string
}

var errInvalidCursor = invalid("cursor", "must be a next_cursor from this list")

// readListQuery parses the query string of a list route. listName identifies the list in its cursors, and filters are
// the parameters that it accepts besides limit and cursor.
func readListQuery(c *gin.Context, listName string, filters ...string) (listQuery, error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return listQuery{}, invalid("query", err.Error())
	}
	if err := checkParameters(query, listName, filters); err != nil {
		return listQuery{}, err
	}

	parsed := listQuery{values: query, limit: defaultPageLimit}
	if text := query.Get("limit"); text != "" {
		parsed.limit, err = strconv.Atoi(text)
		if err != nil || parsed.limit < 1 || parsed.limit > maxPageLimit {
			return parsed, invalid("limit", "must be a whole number from 1 to 1000")
		}
	}
	if cursor := query.Get("cursor"); cursor != "" {
		parsed.after, err = decodeCursor(listName, cursor)
	}
	return parsed, err
}

// checkParameters refuses an unknown parameter, an empty filter, and a repeated parameter other than the sku of the
// list of products.
// Ignoring a misspelt or empty filter would list everything.
func checkParameters(query url.Values, listName string, filters []string) error {
	known := append([]string{"limit", "cursor"}, filters...)
	for name, values := range query {
		if !slices.Contains(known, name) {
			return invalid(name, "unknown parameter; this list takes "+strings.Join(known, ", "))
		}
		if slices.Contains(filters, name) && slices.Contains(values, "") {
			return invalid(name, "must not be empty; give a value, or leave the parameter out")
		}
		repeatable := listName == "products" && name == "sku"
		if len(values) > 1 && !repeatable {
			return invalid(name, "must be given once")
		}
	}
	return nil
}

// nextCursor returns the cursor of the page that follows found, or nil if found is the last page.
func nextCursor[T any](found store.Page[T], listName string, position func(T) string) *string {
	if !found.More {
		return nil
	}
	last := found.Items[len(found.Items)-1]
	return new(encodeCursor(listName, position(last)))
}

func encodeCursor(listName, after string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(listName + ":" + after))
}

func decodeCursor(listName, cursor string) (after string, err error) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return "", errInvalidCursor
	}
	after, fromThisList := strings.CutPrefix(string(text), listName+":")
	if !fromThisList || stock.CheckID("cursor", after) != nil {
		return "", errInvalidCursor
	}
	return after, nil
}
