package traffic

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A protocol builds the request for an order, and interprets the response.
type protocol interface {
	// path is separate from request, so that a caller can get the path without building a body.
	path(buyer string, cart []string) string
	request(buyer string, cart []string) (method string, header http.Header, body []byte)
	// recordResponse sets the fields of the attempt that come from the response.
	recordResponse(a *Attempt, got response)
}

// shopProtocol is the protocol of shop's own API.
type shopProtocol struct {
	token string
	// ttl is the lifetime that each order requests for its reservation, or 0 for the service's default.
	ttl time.Duration
}

func (shopProtocol) path(string, []string) string { return "/v1/orders" }

func (p shopProtocol) request(buyer string, cart []string) (string, http.Header, []byte) {
	header := jsonHeader(p.token)
	header["Idempotency-Key"] = []string{buyer}
	skus := strings.Join(cart, `","quantity":1},{"sku":"`) // a catalog's names need no escaping
	ttl := ""
	if p.ttl > 0 {
		ttl = `,"ttl_seconds":` + strconv.Itoa(int(p.ttl.Seconds()))
	}
	body := `{"customer_id":"` + buyer + `","items":[{"sku":"` + skus + `","quantity":1}]` + ttl + `}`
	return http.MethodPost, header, []byte(body)
}

func (shopProtocol) recordResponse(a *Attempt, got response) {
	a.Status = got.status
	if got.status == http.StatusCreated {
		a.OrderID = path.Base(got.header.Get("Location"))
		return
	}
	var problem struct{ Code string }
	_ = json.Unmarshal(got.body, &problem) // a gateway's page has no code
	a.Code = problem.Code
}

// An OrderTemplate describes the request that orders one unit from any service. {sku} and {buyer} are replaced in its
// path, headers and body.
type OrderTemplate struct {
	Method, Path, Body string
	Header             http.Header
	// SoldIf, if set, must match the body of a 2xx response for the order to count as granted.
	SoldIf *regexp.Regexp
}

func fillPlaceholders(text, buyer string, cart []string) string {
	return strings.NewReplacer("{sku}", cart[0], "{buyer}", buyer).Replace(text)
}

func (t OrderTemplate) path(buyer string, cart []string) string {
	return fillPlaceholders(t.Path, buyer, cart)
}

func (t OrderTemplate) request(buyer string, cart []string) (string, http.Header, []byte) {
	header, body := http.Header{}, []byte(fillPlaceholders(t.Body, buyer, cart))
	for name, values := range t.Header {
		for _, value := range values {
			header.Add(name, fillPlaceholders(value, buyer, cart))
		}
	}
	if len(body) > 0 && header.Get("Content-Type") == "" {
		contentType := "application/x-www-form-urlencoded"
		if json.Valid(body) {
			contentType = "application/json"
		}
		header.Set("Content-Type", contentType)
	}
	return t.Method, header, body
}

// recordResponse gives the attempt the status that shop would have used: 201 for a granted order, 409 for a refusal,
// and 504 for an unknown outcome.
func (t OrderTemplate) recordResponse(a *Attempt, got response) {
	const maxBodyKept = 200
	switch {
	case got.status == 0:
		return
	case got.status/100 == 2 && (t.SoldIf == nil || t.SoldIf.Match(got.body)):
		a.Status = http.StatusCreated
	case got.status >= http.StatusInternalServerError:
		a.Status = http.StatusGatewayTimeout
	default:
		a.Status = http.StatusConflict
	}
	a.Reply = &Reply{Status: got.status, Body: string(got.body[:min(len(got.body), maxBodyKept)])}
}

// A Reply is the status and the first bytes of the body of a response from a service other than shop.
type Reply struct {
	Status int
	Body   string
}

// String formats the reply. For a nil Reply it returns "no answer".
func (r *Reply) String() string {
	if r == nil {
		return "no answer"
	}
	return fmt.Sprintf("%d %#q", r.Status, strings.TrimSpace(r.Body))
}
