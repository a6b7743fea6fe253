package e2e_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// An instance is a running `shop serve`, and a client of it.
type instance struct {
	*deployment
	*stack.Instance
	// token is the bearer token that requests carry, if it is not empty.
	token string
	// trace is the instance's standard output, which has a line for each event such as the read of a product.
	trace output
}

// A line is an item of an order or a cart.
type line struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
}

// fields has the JSON fields that tests commonly read from the API's answers, whatever the route.
type fields struct {
	Code, Detail                 string
	SKU, Name                    string
	Stocked, Available, Reserved int64
	OnHand                       int64 `json:"on_hand"`
	ShelfVersion                 int64 `json:"shelf_version"`
	ID                           string
	CustomerID                   string `json:"customer_id"`
	Items                        []line
	Orders, Products             []fields
	Next                         *string `json:"next_cursor"`
}

// An answer is an HTTP response. Its status is 0 if no response came.
type answer struct {
	fields
	status int
	header http.Header
	body   string
}

// outcome returns the error code of the answer, such as "sold_out", or the HTTP status if there is no error code.
func (a answer) outcome() string { return cmp.Or(a.Code, strconv.Itoa(a.status)) }

func (a answer) replayed() bool { return a.header.Get("Idempotent-Replayed") == "true" }

func (a answer) orderStatus() string {
	var order struct{ Status string }
	_ = json.Unmarshal([]byte(a.body), &order) // This fails for an error's body, whose status is a number.
	return order.Status
}

// tally counts outcomes, as in "map[201:1 sold_out:1]".
func tally(answers []answer) string {
	counts := map[string]int{}
	for _, a := range answers {
		counts[a.outcome()]++
	}
	return fmt.Sprint(counts)
}

var client = &http.Client{
	Transport: &http.Transport{
		DisableKeepAlives:  true, // so that Go never resends
		DisableCompression: true, // Tests poll /metrics, and compressing it is slow under the race detector.
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// newKeepAliveSender returns a function that sends requests over reused connections, as a large crowd needs.
// The function returns the HTTP status, or 0 if no response came.
func newKeepAliveSender(tb testing.TB) func(ctx context.Context, method, url, body string) int {
	tb.Helper()
	reusing := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 10_000}}
	tb.Cleanup(reusing.CloseIdleConnections)
	return func(ctx context.Context, method, url, body string) int {
		req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
		if err != nil {
			return 0
		}
		res, err := reusing.Do(req)
		if err != nil {
			return 0
		}
		defer res.Body.Close()
		_, _ = io.Copy(io.Discard, res.Body)
		return res.StatusCode
	}
}

// call sends a request, and checks the answer against the OpenAPI document. headers alternates names and values.
func (i *instance) call(method, path, body string, headers ...string) answer {
	return i.callUntil(i.Context(), method, path, body, headers...)
}

// callUntil is like call, but hangs up when ctx ends.
func (i *instance) callUntil(ctx context.Context, method, path, body string, headers ...string) answer {
	req, a := i.send(ctx, method, path, body, headers...)
	if a.status == 0 {
		return a
	}
	_ = json.Unmarshal([]byte(a.body), &a.fields) // /metrics is not JSON
	err := conforms(req, a)
	if err != nil {
		i.Errorf("%s %s: %v", method, path, err)
	}
	return a
}

// callUnchecked sends a request that must succeed. It does not check the answer against the OpenAPI document,
// because that would add to the time that a benchmark measures.
func (i *instance) callUnchecked(method, path, body string, headers ...string) {
	_, a := i.send(i.Context(), method, path, body, headers...)
	if a.status/100 != 2 {
		i.Errorf("%s %s: %d %s", method, path, a.status, a.body)
	}
}

// send makes a request, and neither decodes nor checks the answer.
func (i *instance) send(
	ctx context.Context, method, path, body string, headers ...string,
) (req *http.Request, a answer) {
	req, err := http.NewRequestWithContext(ctx, method, i.URL()+path, strings.NewReader(body))
	if err != nil {
		return req, a
	}
	if i.token != "" {
		req.Header.Set("Authorization", "Bearer "+i.token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")

	res, err := client.Do(req)
	if err != nil {
		return req, a
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return req, answer{status: res.StatusCode, header: res.Header, body: string(text)}
}

// expect ends the test unless the answer has the given outcome, such as "201" or "sold_out". It returns the answer.
func (i *instance) expect(outcome string, a answer) answer {
	i.Helper()
	if a.outcome() != outcome {
		i.Fatalf("got %d %s, want %s", a.status, a.body, outcome)
	}
	return a
}

func toJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func productPath(sku string) string { return "/v1/products/" + url.PathEscape(sku) }

func (i *instance) create(sku string, stock int64) {
	i.Helper()
	i.expect("201", i.call("POST", "/v1/products", fmt.Sprintf(`{"sku":%s,"stock":%d}`, toJSON(sku), stock)))
}

func (i *instance) createLimited(sku string, stock, limit int64) {
	i.Helper()
	body := fmt.Sprintf(`{"sku":%q,"stock":%d,"limit_per_customer":%d}`, sku, stock, limit)
	i.expect("201", i.call("POST", "/v1/products", body))
}

// idempotencyHeader returns the header for an idempotency key, or no header if the idempotency key is empty.
func idempotencyHeader(idempotencyKey string) []string {
	if idempotencyKey == "" {
		return nil
	}
	return []string{"Idempotency-Key", idempotencyKey}
}

func orderBody(customer string, lines ...line) string {
	return fmt.Sprintf(`{"customer_id":%s,"items":%s}`, toJSON(customer), toJSON(lines))
}

func (i *instance) order(idempotencyKey, customer string, lines ...line) answer {
	return i.call("POST", "/v1/orders", orderBody(customer, lines...), idempotencyHeader(idempotencyKey)...)
}

func (i *instance) buy(sku string) answer { return i.order("", "buyer", line{sku, 1}) }

// change posts the action "decrement" or "restock" to a product.
func (i *instance) change(action, idempotencyKey string, l line) answer {
	body := fmt.Sprintf(`{"quantity":%d}`, l.Quantity)
	return i.call("POST", productPath(l.SKU)+"/"+action, body, idempotencyHeader(idempotencyKey)...)
}

// advance posts an action without a body, such as "confirm", "cancel" or "ship", to an order.
func (i *instance) advance(action, id string) answer {
	return i.call("POST", "/v1/orders/"+id+"/"+action, "")
}

// refund cancels an order that has been paid.
func (i *instance) refund(id string) answer {
	return i.onOrder(id, "cancel", `{"if_status":"confirmed"}`)
}

// retryUntilAnswered repeats a call until it gets a status below 500, as a client with an idempotency key should.
// After stacktest.WaitTimeout it gives up, and returns the last answer.
func retryUntilAnswered(call func() answer) (a answer) {
	deadline := time.Now().Add(stacktest.WaitTimeout)
	for time.Now().Before(deadline) {
		a = call()
		if a.status != 0 && a.status < 500 {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return a
}

func (i *instance) available(sku string) int64 {
	i.Helper()
	return i.expect("200", retryUntilAnswered(func() answer { return i.call("GET", productPath(sku), "") })).Available
}

// metric adds up the samples that begin with prefix.
func (i *instance) metric(prefix string) (sum float64) {
	for sample := range strings.Lines(i.call("GET", "/metrics", "").body) {
		if strings.HasPrefix(sample, prefix) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(sample[strings.LastIndexByte(sample, ' '):]), 64)
			sum += value
		}
	}
	return sum
}

func (i *instance) awaitMetric(prefix string, value float64) {
	i.Helper()
	stacktest.Eventually(i.TB, fmt.Sprint(prefix, " is ", value), func() bool { return i.metric(prefix) == value })
}

// awaitRead returns once the instance's trace shows a read of the product. With SIMULATED_WORK, the instance is then
// between its first such read and its write.
func (i *instance) awaitRead(sku string) {
	i.Helper()
	i.trace.await(i.TB, `"event":"read","sku":`+toJSON(sku))
}

// onOrder posts an action, such as "extend" or "returns", to an order.
func (i *instance) onOrder(id, action, body string, headers ...string) answer {
	return i.call("POST", "/v1/orders/"+id+"/"+action, body, headers...)
}

func (i *instance) statusOf(id string) string {
	return i.call("GET", "/v1/orders/"+id, "").orderStatus()
}
