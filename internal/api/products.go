package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/gin-gonic/gin"

	"shop/internal/order"
	"shop/internal/stock"
)

func (a *api) createProduct(c *gin.Context) (reply, error) {
	body, err := readBody[struct {
		SKU   string `json:"sku"`
		Name  string `json:"name"`
		Stock *int64 `json:"stock"`
		Limit *int64 `json:"limit_per_customer"`
	}](c)
	err = cmp.Or(err, checkSKU(body.SKU), checkText("name", body.Name, maxName, prose), checkNumber("stock", body.Stock, 0, stock.MaxStock))
	if err == nil && body.Limit != nil {
		err = checkNumber("limit_per_customer", body.Limit, 1, stock.MaxStock)
	}
	if err != nil {
		return reply{}, err
	}
	p := stock.Product{SKU: body.SKU, Name: body.Name, Stocked: *body.Stock, Available: *body.Stock, LimitPerCustomer: body.Limit}
	if err := a.Shop.CreateProduct(c.Request.Context(), p); err != nil {
		return reply{}, err
	}
	c.Header("Location", "/v1/products/"+url.PathEscape(p.SKU))
	return reply{status: http.StatusCreated, body: p}, nil
}

func (a *api) getProduct(c *gin.Context) (reply, error) {
	sku, err := pathSKU(c)
	if err != nil {
		return reply{}, err
	}
	p, err := a.Shop.Product(c.Request.Context(), sku)
	return reply{status: http.StatusOK, body: p}, err
}

func (a *api) listProducts(c *gin.Context) (reply, error) {
	page, err := readPage(c, "products")
	if err != nil {
		return reply{}, err
	}
	var body struct {
		Products []stock.Product `json:"products"`
		Next     *string         `json:"next_cursor"`
	}
	products, err := a.Shop.Products(c.Request.Context(), page.after, page.limit+1)
	body.Products, body.Next = cut(products, page.limit, "products", func(p stock.Product) string { return p.SKU })
	return reply{status: http.StatusOK, body: body}, err
}

func changeStock(change func(context.Context, string, order.Item) (stock.Product, bool, error)) handler {
	return func(c *gin.Context) (reply, error) {
		sku, skuErr := pathSKU(c)
		key, keyErr := idempotencyKey(c)
		body, err := readBody[struct {
			Quantity *int64 `json:"quantity"`
		}](c)
		if err := cmp.Or(skuErr, keyErr, err, checkNumber("quantity", body.Quantity, 1, maxQuantity)); err != nil {
			return reply{}, err
		}
		p, replayed, err := change(c.Request.Context(), key, order.Item{SKU: sku, Quantity: *body.Quantity})
		return reply{http.StatusOK, p, replayed}, err
	}
}

func pathSKU(c *gin.Context) (string, error) {
	sku, err := url.PathUnescape(c.Param("sku"))
	if err != nil {
		return "", invalid("sku", "must be percent-encoded")
	}
	return sku, checkSKU(sku)
}
