package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// A productBody is a product as the API shows it. It has only a part of the ledger. getLedger serves the whole ledger,
// and needs the admin token.
type productBody struct {
	SKU          string `json:"sku"`
	Stocked      int64  `json:"stocked"`
	Available    int64  `json:"available"`
	Reserved     int64  `json:"reserved"`
	OnHand       int64  `json:"on_hand"`
	ShelfVersion int64  `json:"shelf_version"`
	Short        int64  `json:"short"`
	stock.Terms
}

func newProductBody(p stock.Product) *productBody {
	return &productBody{
		SKU:          p.SKU,
		Stocked:      p.Stocked,
		Available:    p.Available,
		Reserved:     p.Reserved,
		OnHand:       p.OnHand(),
		ShelfVersion: p.ShelfVersion,
		Short:        p.Short,
		Terms:        p.Terms,
	}
}

func (a *api) getProduct(c *gin.Context) (response, error) {
	sku, err := skuFromPath(c)
	if err != nil {
		return response{}, err
	}
	p, err := a.Shop.Product(c.Request.Context(), sku)
	return response{status: http.StatusOK, body: newProductBody(p)}, err
}

// getLedger serves /v1/products/{sku}/books. "Books" is the API's name for a product's ledger.
func (a *api) getLedger(c *gin.Context) (response, error) {
	sku, err := skuFromPath(c)
	if err != nil {
		return response{}, err
	}
	p, err := a.Shop.Product(c.Request.Context(), sku)
	return response{status: http.StatusOK, body: p.Counts}, err
}

func (a *api) getOrder(c *gin.Context) (response, error) {
	id, err := orderIDFromPath(c)
	if err != nil {
		return response{}, err
	}
	o, err := a.Shop.Order(c.Request.Context(), id)
	return response{status: http.StatusOK, body: &o}, err
}

func (a *api) listProducts(c *gin.Context) (response, error) {
	query, err := readProductQuery(c)
	if err != nil {
		return response{}, err
	}
	found, err := a.Shop.Products(c.Request.Context(), query)
	if err != nil {
		return response{}, err
	}

	var body struct {
		Products []*productBody `json:"products"`
		Next     *string        `json:"next_cursor"`
	}
	for _, p := range found.Items {
		body.Products = append(body.Products, newProductBody(p))
	}
	body.Next = nextCursor(found, "products", func(p stock.Product) string { return p.SKU })
	return response{status: http.StatusOK, body: body}, nil
}

func readProductQuery(c *gin.Context) (store.ProductQuery, error) {
	params, err := readListQuery(c, "products", "sku", "prefix")
	skus := params.values["sku"]
	if len(skus) > maxSKUs { // This error is reported before a bad limit or cursor.
		return store.ProductQuery{}, invalid("sku", fmt.Sprintf("may be given at most %d times", maxSKUs))
	}
	if err != nil {
		return store.ProductQuery{}, err
	}

	for _, sku := range skus {
		if err := stock.CheckSKU(sku); err != nil {
			return store.ProductQuery{}, err
		}
	}
	query := store.ProductQuery{
		After:  params.after,
		Prefix: params.values.Get("prefix"),
		SKUs:   strings.Join(skus, "\n"),
		Limit:  params.limit,
	}
	return query, stock.CheckVisibleText("prefix", query.Prefix, stock.MaxIDLength)
}

func (a *api) listOrders(c *gin.Context) (response, error) {
	query, err := readOrderQuery(c)
	if err != nil {
		return response{}, err
	}
	found, err := a.Shop.Orders(c.Request.Context(), query)
	if err != nil {
		return response{}, err
	}

	var body struct {
		Orders []order.Order `json:"orders"`
		Next   *string       `json:"next_cursor"`
	}
	body.Orders = found.Items
	body.Next = nextCursor(found, "orders", func(o order.Order) string { return o.ID.String() })
	return response{status: http.StatusOK, body: body}, nil
}

func readOrderQuery(c *gin.Context) (store.OrderQuery, error) {
	params, err := readListQuery(c, "orders", "sku", "customer_id", "reference", "status", "shipped")
	query := store.OrderQuery{
		SKU:        params.values.Get("sku"),
		CustomerID: params.values.Get("customer_id"),
		Reference:  params.values.Get("reference"),
		Status:     order.Status(params.values.Get("status")),
		ToPack:     params.values.Has("shipped"),
		Limit:      params.limit,
	}
	// A misuse of shipped is reported before a bad limit or cursor.
	if query.ToPack && (params.values.Get("shipped") != "false" || query.Status != order.Confirmed) {
		return query, invalid("shipped",
			"is accepted only as status=confirmed&shipped=false, which lists the orders that have units to pack")
	}
	if err != nil {
		return query, err
	}
	if err := checkOrderFilters(query); err != nil {
		return query, err
	}

	if params.after != "" {
		query.After, err = uuid.Parse(params.after)
		if err != nil {
			return query, errInvalidCursor
		}
	}
	return query, nil
}

func checkOrderFilters(query store.OrderQuery) error {
	allowed := []order.Status{"", order.Reserved, order.Confirmed, order.Cancelled, order.Expired}
	if !slices.Contains(allowed, query.Status) {
		return invalid("status", "must be reserved, confirmed, cancelled or expired")
	}
	if query.SKU != "" {
		if err := stock.CheckSKU(query.SKU); err != nil {
			return err
		}
	}
	if query.CustomerID != "" {
		if err := stock.CheckID("customer_id", query.CustomerID); err != nil {
			return err
		}
	}
	return checkNote(order.Note{Reference: query.Reference})
}
