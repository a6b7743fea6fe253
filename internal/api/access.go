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
	clientRole role = iota
	adminRole
)

// A tokenSet holds the digests of one role's bearer tokens. Comparing digests hides a token's length from timing
// attacks.
type tokenSet [][sha256.Size]byte

// newTokenSet hashes the given bearer tokens. An empty string means that a token is not set, and is skipped.
func newTokenSet(texts ...string) (t tokenSet) {
	for _, text := range texts {
		if text != "" {
			t = append(t, sha256.Sum256([]byte(text)))
		}
	}
	return t
}

// contains reports whether token is in the set. It takes the same time whichever digest matches.
func (t tokenSet) contains(token string) bool {
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	matches := 0
	for _, digest := range t {
		matches |= subtle.ConstantTimeCompare(given[:], digest[:])
	}
	return matches == 1
}

// An authorizer decides whether a request may use a route.
type authorizer struct {
	apiTokens, adminTokens tokenSet
	origins                http.CrossOriginProtection
}

func newAuthorizer(config Config) *authorizer {
	return &authorizer{
		apiTokens:   newTokenSet(config.APIToken, config.PreviousAPIToken),
		adminTokens: newTokenSet(config.AdminToken, config.PreviousAdminToken),
	}
}

// authorize returns an error unless the request has a bearer token for the required role.
// If the instance has no tokens, every role is open to local clients.
func (a *authorizer) authorize(r *http.Request, required role) error {
	if len(a.apiTokens) == 0 {
		return a.checkLocalClient(r)
	}

	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	isAPIToken := a.apiTokens.contains(token)
	isAdminToken := a.adminTokens.contains(token)
	switch {
	case !strings.EqualFold(scheme, "Bearer") || (!isAPIToken && !isAdminToken):
		return &order.Error{Code: codeUnauthorized, Detail: "send a valid token as Authorization: Bearer <token>"}
	case required == adminRole && !isAdminToken:
		return &order.Error{Code: codeForbidden, Detail: "this route needs the admin token"}
	}
	return nil
}

// checkLocalClient protects an instance that has no bearer tokens from web pages in a local browser.
// The Origin check stops cross-site request forgery, and the Host check stops DNS rebinding.
func (a *authorizer) checkLocalClient(r *http.Request) error {
	hostname := (&url.URL{Host: r.Host}).Hostname()
	if !IsLoopback(hostname) {
		return &order.Error{
			Code:   codeForbidden,
			Detail: "Host: without tokens, only localhost and loopback addresses are served",
		}
	}
	if a.origins.Check(r) != nil {
		return &order.Error{Code: codeForbidden, Detail: "Origin: without tokens, a web page may not change stock"}
	}
	return nil
}

// IsLoopback reports whether host can only mean this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && addr.IsLoopback())
}
