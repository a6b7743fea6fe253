package traffic

import "context"

// Send makes one request to any route, with the admin token. key is its Idempotency-Key, or empty.
func (c *Client) Send(ctx context.Context, method, url, key string, body []byte) (status int, reply []byte, err error) {
	header := bearer(c.adminToken)
	if key != "" {
		header.Set("Idempotency-Key", key)
	}
	a, err := c.do(ctx, method, url, header, body)
	return a.status, a.body, err
}
