package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/gin-gonic/gin"

	"shop/internal/order"
	"shop/internal/stock"
)

// quantityParser returns the parser of a decrement or a restock, whose bodies have the same fields.
func quantityParser(operation func(order.Item, order.Note) *order.Request) productParser {
	return func(c *gin.Context, sku string) (*order.Request, error) {
		body, err := readBody[struct {
			Quantity *int64 `json:"quantity"`
			order.Note
		}](c)
		if err != nil {
			return nil, err
		}

		err = cmp.Or(checkNumber("quantity", body.Quantity, 1, maxQuantity), checkNote(body.Note))
		if err != nil {
			return nil, err
		}
		return operation(order.Item{SKU: sku, Quantity: *body.Quantity}, body.Note), nil
	}
}

func parseEdit(c *gin.Context, sku string) (*order.Request, error) {
	var terms stock.Terms
	given, nulls, err := readBodyWithFieldNames(c, &terms)
	if err != nil {
		return nil, err
	}

	// For other fields, null restores the default. The default of on_sale is true, so a client that sends null for
	// every unset field would put a withdrawn product back on sale.
	if slices.Contains(nulls, "on_sale") {
		return nil, invalid("on_sale", "must be true or false, or left out")
	}
	if err := terms.Check(); err != nil {
		return nil, err
	}
	return order.Edit(sku, stock.Patch{Fields: given, Values: terms}), nil
}

func (a *api) createProduct(c *gin.Context) (response, error) {
	idempotencyKey, headerErr := readIdempotencyKey(c.Request)
	product, bodyErr := parseNewProduct(c)
	if err := cmp.Or(headerErr, bodyErr); err != nil {
		return response{}, err
	}

	result, err := a.Shop.CreateProduct(c.Request.Context(), idempotencyKey, product)
	if err != nil {
		return response{}, err
	}
	c.Header("Location", "/v1/products/"+url.PathEscape(product.SKU))
	return response{status: http.StatusCreated, body: newProductBody(result.Product), replayed: result.Replayed}, nil
}

func parseNewProduct(c *gin.Context) (stock.Product, error) {
	var body struct {
		SKU   string `json:"sku"`
		Stock *int64 `json:"stock"`
		stock.Terms
	}
	given, nulls, err := readBodyWithFieldNames(c, &body)
	if err != nil {
		return stock.Product{}, err
	}

	// A term that is null gets its default, as if it were left out.
	given = slices.DeleteFunc(given, func(field string) bool { return slices.Contains(nulls, field) })
	terms := stock.Patch{Fields: given, Values: body.Terms}.Apply(stock.DefaultTerms)

	err = cmp.Or(
		stock.CheckSKU(body.SKU),
		terms.Check(),
		checkNumber("stock", body.Stock, 0, stock.MaxStock),
	)
	if err != nil {
		return stock.Product{}, err
	}
	return stock.NewProduct(body.SKU, *body.Stock, terms), nil
}

func (a *api) deleteProduct(c *gin.Context) (response, error) {
	sku, skuErr := skuFromPath(c)
	_, bodyErr := readOptionalBody[struct{}](c)
	result, err := a.submit(c, order.Delete(sku), cmp.Or(skuErr, bodyErr))
	return response{status: http.StatusNoContent, replayed: result.Replayed}, err
}
