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

// A Client sends HTTP requests to instances of the service. In its methods, base is an instance's base URL.
type Client struct {
	apiToken, adminToken string
	transport            *http.Transport
}

// NewClient returns a client with the instances' API token and admin token. Either may be empty. If only one is given,
// it is used as both.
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

// SetResponseTimeout sets how long a request may wait for its response. It must be called before the first request.
func (c *Client) SetResponseTimeout(longest time.Duration) {
	c.transport.ResponseHeaderTimeout = longest
}

// Close drops idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// httpClient returns a client that follows no redirect, so that load goes only to the given URLs.
func (c *Client) httpClient(ctx context.Context) *http.Client {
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

// jsonHeader returns the header of a JSON request, with a bearer token unless token is empty.
func jsonHeader(token string) http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return header
}

type response struct {
	status int
	header http.Header
	body   []byte
}

func (c *Client) do(ctx context.Context, method, url string, header http.Header, body []byte) (response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return response{}, err
	}
	req.Header = header
	res, err := c.httpClient(ctx).Do(req)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	body, err = io.ReadAll(io.LimitReader(res.Body, 16<<20))
	return response{res.StatusCode, res.Header, body}, err
}

// doExpecting sends a request and returns the body of the response. It fails unless the response has the given status.
func (c *Client) doExpecting(ctx context.Context, status int, method, url, token string, body []byte) ([]byte, error) {
	res, err := c.do(ctx, method, url, jsonHeader(token), body)
	if err == nil && res.status != status {
		var problem struct{ Detail string }
		_ = json.Unmarshal(res.body, &problem)
		detail := cmp.Or(problem.Detail, http.StatusText(res.status))
		err = fmt.Errorf("%s %s answered %d %q", method, url, res.status, detail)
	}
	return res.body, err
}

// CheckAlive fails unless the instance responds to /livez, which uses neither PostgreSQL nor a lock server.
func (c *Client) CheckAlive(ctx context.Context, base string) error {
	_, err := c.doExpecting(ctx, http.StatusOK, http.MethodGet, base+"/livez", "", nil)
	return err
}

// Send makes one request to any route, with the admin token. idempotencyKey may be empty.
func (c *Client) Send(
	ctx context.Context, method, url, idempotencyKey string, body []byte,
) (status int, reply []byte, err error) {
	header := jsonHeader(c.adminToken)
	if idempotencyKey != "" {
		header.Set("Idempotency-Key", idempotencyKey)
	}
	res, err := c.do(ctx, method, url, header, body)
	return res.status, res.body, err
}
