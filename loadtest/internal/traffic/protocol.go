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

// A protocol is how a service is asked for an order, and how its answer is read.
type protocol interface {
	// path is separate from request, so that a caller can get the path without building a body.
	path(buyer string, cart []string) string
	request(buyer string, cart []string) (method string, header http.Header, body []byte)
	read(a *Attempt, got answer)
}

// shopProtocol is the protocol of shop's own API.
type shopProtocol struct {
	token string
	// ttl is how long an order asks to last, or 0 for the service's usual time.
	ttl time.Duration
}

func (shopProtocol) path(string, []string) string { return "/v1/orders" }

func (p shopProtocol) request(buyer string, cart []string) (string, http.Header, []byte) {
	header := bearer(p.token)
	header["Idempotency-Key"] = []string{buyer}
	skus := strings.Join(cart, `","quantity":1},{"sku":"`) // a catalog's names need no escaping
	ttl := ""
	if p.ttl > 0 {
		ttl = `,"ttl_seconds":` + strconv.Itoa(int(p.ttl.Seconds()))
	}
	body := `{"customer_id":"` + buyer + `","items":[{"sku":"` + skus + `","quantity":1}]` + ttl + `}`
	return http.MethodPost, header, []byte(body)
}

func (shopProtocol) read(a *Attempt, got answer) {
	a.Status = got.status
	if got.status == http.StatusCreated {
		a.OrderID = path.Base(got.header.Get("Location"))
		return
	}
	var problem struct{ Code string }
	_ = json.Unmarshal(got.body, &problem) // a gateway's page has no code
	a.Code = problem.Code
}

// A Template is an order of one unit from any service. {sku} and {buyer} are replaced in its path, headers and body.
type Template struct {
	Method, Path, Body string
	Header             http.Header
	// SoldIf, if set, is what the body of a 2xx must match to be a yes.
	SoldIf *regexp.Regexp
}

func fill(text, buyer string, cart []string) string {
	return strings.NewReplacer("{sku}", cart[0], "{buyer}", buyer).Replace(text)
}

func (t Template) path(buyer string, cart []string) string { return fill(t.Path, buyer, cart) }

func (t Template) request(buyer string, cart []string) (string, http.Header, []byte) {
	header, body := http.Header{}, []byte(fill(t.Body, buyer, cart))
	for name, values := range t.Header {
		for _, value := range values {
			header.Add(name, fill(value, buyer, cart))
		}
	}
	switch {
	case len(body) == 0 || header.Get("Content-Type") != "":
	case json.Valid(body):
		header.Set("Content-Type", "application/json")
	default:
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return t.Method, header, body
}

// read gives the attempt the status that shop would have used:
// 201 for a yes, 409 for a no, and 504 for an unknown outcome.
func (t Template) read(a *Attempt, got answer) {
	const shownOfBody = 200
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
	a.Reply = &Reply{Status: got.status, Body: string(got.body[:min(len(got.body), shownOfBody)])}
}

// A Reply is the start of another service's own answer.
type Reply struct {
	Status int
	Body   string
}

// String also describes a nil Reply.
func (r *Reply) String() string {
	if r == nil {
		return "no answer"
	}
	return fmt.Sprintf("%d %#q", r.Status, strings.TrimSpace(r.Body))
}
