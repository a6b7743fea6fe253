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

// A role says which token a route needs. The admin token is accepted on every route.
type role int

const (
	ordinary role = iota
	admin
)

// tokens has the digests of one role's bearer tokens. Comparing digests hides a token's length from timing attacks.
type tokens [][sha256.Size]byte

// newTokens hashes the given bearer tokens. An empty string means that a token is not set, and is skipped.
func newTokens(texts ...string) (t tokens) {
	for _, text := range texts {
		if text != "" {
			t = append(t, sha256.Sum256([]byte(text)))
		}
	}
	return t
}

func (t tokens) accept(token string) bool {
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	matches := 0
	for _, digest := range t {
		matches |= subtle.ConstantTimeCompare(given[:], digest[:])
	}
	return matches == 1
}

type access struct {
	api, admin tokens
	origins    http.CrossOriginProtection
}

func newAccess(config Config) *access {
	return &access{
		api:   newTokens(config.APIToken, config.PreviousAPIToken),
		admin: newTokens(config.AdminToken, config.PreviousAdminToken),
	}
}

func (a *access) check(r *http.Request, needs role) error {
	if len(a.api) == 0 {
		return a.checkBrowser(r)
	}

	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	isAPI := a.api.accept(token)
	isAdmin := a.admin.accept(token)
	switch {
	case !strings.EqualFold(scheme, "Bearer") || (!isAPI && !isAdmin):
		return &order.Error{Code: unauthorized, Detail: "send a valid token as Authorization: Bearer <token>"}
	case needs == admin && !isAdmin:
		return &order.Error{Code: forbidden, Detail: "this route needs the admin token"}
	}
	return nil
}

// checkBrowser refuses requests from web pages when no bearer tokens are set.
// The Origin check stops cross-site request forgery, and the Host check stops DNS rebinding.
func (a *access) checkBrowser(r *http.Request) error {
	hostname := (&url.URL{Host: r.Host}).Hostname()
	if !IsLoopback(hostname) {
		return &order.Error{
			Code:   forbidden,
			Detail: "Host: without tokens, only localhost and loopback addresses are served",
		}
	}
	if a.origins.Check(r) != nil {
		return &order.Error{Code: forbidden, Detail: "Origin: without tokens, a web page may not change stock"}
	}
	return nil
}

// IsLoopback reports whether host can only mean this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && addr.IsLoopback())
}
