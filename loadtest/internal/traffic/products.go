package traffic

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
)

// A NewProduct is the body of a request that creates a product.
type NewProduct struct {
	SKU        string `json:"sku"`
	Stock      int64  `json:"stock"`
	Limit      int64  `json:"limit_per_customer,omitempty"`
	LimitGroup string `json:"limit_group,omitempty"`
}

// CreateProduct makes one product.
func (c *Client) CreateProduct(ctx context.Context, base, sku string, stock int64) error {
	return c.CreateProducts(ctx, base, []string{sku}, NewProduct{Stock: stock})
}

// CreateProducts creates a product for each SKU, with the other fields copied from template.
func (c *Client) CreateProducts(ctx context.Context, base string, skus []string, template NewProduct) error {
	return ForEachSKU(ctx, skus, func(ctx context.Context, sku string) error {
		product := template
		product.SKU = sku
		body, err := json.Marshal(product)
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}

		// The request is never cancelled. A cancelled request could still create its product, after the caller has
		// removed the sale's products.
		ctx = context.WithoutCancel(ctx)
		_, err = c.doExpecting(ctx, http.StatusCreated, http.MethodPost, base+"/v1/products", c.adminToken, body)
		return err
	})
}

// DeleteOrWithdraw deletes a product, or withdraws it if it has orders.
// A product that does not exist counts as deleted.
func (c *Client) DeleteOrWithdraw(ctx context.Context, base, sku string) (deleted bool, err error) {
	productURL := base + "/v1/products/" + url.PathEscape(sku)
	res, err := c.do(ctx, http.MethodDelete, productURL, jsonHeader(c.adminToken), nil)
	if err != nil {
		return false, err
	}
	alreadyGone := res.status == http.StatusNotFound && bytes.Contains(res.body, []byte("no product"))
	if res.status == http.StatusNoContent || alreadyGone {
		return true, nil
	}
	if res.status != http.StatusConflict {
		return false, fmt.Errorf("DELETE %s answered %d", productURL, res.status)
	}
	withdrawal := []byte(`{"on_sale":false}`)
	_, err = c.doExpecting(ctx, http.StatusOK, http.MethodPatch, productURL, c.adminToken, withdrawal)
	return false, err
}

// ForEachSKU calls do for each SKU, up to 16 at a time. The first error cancels the context of the other calls, and is
// returned.
func ForEachSKU(ctx context.Context, skus []string, do func(ctx context.Context, sku string) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(16)
	for _, sku := range skus {
		calls.Go(func() error { return do(ctx, sku) })
	}
	return calls.Wait()
}

// getJSON sends a GET request, and decodes the response.
func getJSON[T any](ctx context.Context, c *Client, url string) (answer T, err error) {
	body, err := c.doExpecting(ctx, http.StatusOK, http.MethodGet, url, c.apiToken, nil)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// A Product has the stock figures of a product, as the API returns them.
type Product struct {
	Stocked, Available int64
	OnHand             int64 `json:"on_hand"`
	ShelfVersion       int64 `json:"shelf_version"`
}

// Product reads one product.
func (c *Client) Product(ctx context.Context, base, sku string) (Product, error) {
	return getJSON[Product](ctx, c, base+"/v1/products/"+url.PathEscape(sku))
}

// CheckProductExists fails unless the instance can read the product.
func (c *Client) CheckProductExists(ctx context.Context, base, sku string) error {
	_, err := c.Product(ctx, base, sku)
	return err
}

// An Order is an order as an instance shows it.
type Order struct {
	ID, Status string
	Customer   string `json:"customer_id"`
	Items      []struct {
		SKU                string
		Quantity, Returned int64
	}
}

// Orders reads every order that includes the given product.
func (c *Client) Orders(ctx context.Context, base, sku string) (orders []Order, err error) {
	query := url.Values{"sku": {sku}, "limit": {"1000"}}
	for {
		page, err := getJSON[struct {
			Orders []Order
			Next   string `json:"next_cursor"`
		}](ctx, c, base+"/v1/orders?"+query.Encode())
		orders = append(orders, page.Orders...)
		if err != nil || page.Next == "" {
			return orders, err
		}
		query.Set("cursor", page.Next)
	}
}

// An Event is an entry of the feed.
type Event struct {
	Type string
	At   time.Time
}

// Events reads the feed from a cursor. The empty cursor is the feed's beginning.
// With wait, the instance waits up to a second for the first event.
func (c *Client) Events(ctx context.Context, base, cursor string, wait bool) (events []Event, next string, err error) {
	query := url.Values{"limit": {"1000"}}
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	if wait {
		query.Set("wait", "1")
	}
	page, err := getJSON[struct {
		Events []Event
		Next   string `json:"next_cursor"`
	}](ctx, c, base+"/v1/events?"+query.Encode())
	return page.Events, page.Next, err
}
