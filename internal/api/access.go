package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"shop/internal/order"
)

type role int

const (
	ordinary role = iota
	admin
)

// access compares digests, so that not even a token's length shows in the timing.
type access struct {
	open       bool
	api, admin [sha256.Size]byte
	origins    http.CrossOriginProtection
}

func newAccess(apiToken, adminToken string) *access {
	return &access{open: apiToken == "", api: sha256.Sum256([]byte(apiToken)), admin: sha256.Sum256([]byte(adminToken))}
}

func (a *access) check(r *http.Request, needs role) error {
	if a.open {
		return a.checkBrowser(r)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	isAPI, isAdmin := subtle.ConstantTimeCompare(given[:], a.api[:]), subtle.ConstantTimeCompare(given[:], a.admin[:])
	switch {
	case !strings.EqualFold(scheme, "Bearer") || isAPI|isAdmin == 0:
		return &order.Error{Code: unauthorized, Detail: "send a valid token as Authorization: Bearer <token>"}
	case needs == admin && isAdmin == 0:
		return &order.Error{Code: forbidden, Detail: "creating and restocking products needs the admin token"}
	}
	return nil
}

// checkBrowser keeps web pages out when there are no tokens. A page can post to
// loopback from its own origin, or point its own host name at loopback.
func (a *access) checkBrowser(r *http.Request) error {
	if !IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return &order.Error{Code: forbidden, Detail: "Host: without tokens, only localhost and loopback addresses are served"}
	}
	if a.origins.Check(r) != nil {
		return &order.Error{Code: forbidden, Detail: "Origin: without tokens, a web page may not change stock"}
	}
	return nil
}

// IsLoopback reports whether host can only mean this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
