package traffic

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// A Client speaks to instances of the shop.
type Client struct {
	apiToken, adminToken string
	transport            *http.Transport
}

// NewClient takes the instances' tokens, which may be empty. If only one is given, it is used for every request.
func NewClient(apiToken, adminToken string) *Client {
	return &Client{
		apiToken:   cmp.Or(apiToken, adminToken),
		adminToken: cmp.Or(adminToken, apiToken),
		transport: &http.Transport{
			DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			MaxIdleConnsPerHost:   MaxInFlight,
			IdleConnTimeout:       30 * time.Second,
			DisableCompression:    true,
			TLSHandshakeTimeout:   10 * time.Second,
			ResponseHeaderTimeout: 40 * time.Second,
		},
	}
}

// WaitUpTo replaces the time that a request may wait for its answer. It must come before the first request.
func (c *Client) WaitUpTo(longest time.Duration) { c.transport.ResponseHeaderTimeout = longest }

// Close drops idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// http returns a client that follows no redirect, so that load goes only to the given URLs.
func (c *Client) http(ctx context.Context) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.WithContext(ctx)
			// With GetBody, Go would resend a POST that has an idempotency key, and two attempts would look like one.
			r.GetBody = nil
			return c.transport.RoundTrip(r)
		}),
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func bearer(token string) http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return header
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func (c *Client) do(ctx context.Context, method, url string, header http.Header, body []byte) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	req.Header = header
	res, err := c.http(ctx).Do(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	body, err = io.ReadAll(io.LimitReader(res.Body, 16<<20))
	return answer{res.StatusCode, res.Header, body}, err
}

func (c *Client) expect(ctx context.Context, status int, method, url, token string, body []byte) ([]byte, error) {
	a, err := c.do(ctx, method, url, bearer(token), body)
	if err == nil && a.status != status {
		var problem struct{ Detail string }
		_ = json.Unmarshal(a.body, &problem)
		detail := cmp.Or(problem.Detail, http.StatusText(a.status))
		err = fmt.Errorf("%s %s answered %d %q", method, url, a.status, detail)
	}
	return a.body, err
}

// Alive fails unless the instance answers. It asks nothing of the instance's servers.
func (c *Client) Alive(ctx context.Context, base string) error {
	_, err := c.expect(ctx, http.StatusOK, http.MethodGet, base+"/livez", "", nil)
	return err
}

// Send makes one request to any route, with the admin token. key is the idempotency key, or empty.
func (c *Client) Send(ctx context.Context, method, url, key string, body []byte) (status int, reply []byte, err error) {
	header := bearer(c.adminToken)
	if key != "" {
		header.Set("Idempotency-Key", key)
	}
	a, err := c.do(ctx, method, url, header, body)
	return a.status, a.body, err
}
