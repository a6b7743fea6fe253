package api

import (
	"cmp"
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

// A productBody is a product as the API shows it. Its other counts are for the admin, in its ledger.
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

func showProduct(p stock.Product) *productBody {
	return &productBody{
		SKU: p.SKU, Stocked: p.Stocked, Available: p.Available, Reserved: p.Reserved,
		OnHand: p.OnHand(), ShelfVersion: p.ShelfVersion, Short: p.Short, Terms: p.Terms,
	}
}

func (a *api) getProduct(c *gin.Context) (reply, error) {
	sku, err := pathSKU(c)
	if err != nil {
		return reply{}, err
	}
	p, err := a.Shop.Product(c.Request.Context(), sku)
	return reply{status: http.StatusOK, body: showProduct(p)}, err
}

func (a *api) getLedger(c *gin.Context) (reply, error) {
	sku, err := pathSKU(c)
	if err != nil {
		return reply{}, err
	}
	p, err := a.Shop.Product(c.Request.Context(), sku)
	return reply{status: http.StatusOK, body: p.Counts}, err
}

func (a *api) getOrder(c *gin.Context) (reply, error) {
	id, err := pathID(c)
	if err != nil {
		return reply{}, err
	}
	o, err := a.Shop.Order(c.Request.Context(), id)
	return reply{status: http.StatusOK, body: &o}, err
}

func (a *api) listProducts(c *gin.Context) (reply, error) {
	page, err := readPage(c, "products", "sku", "prefix")
	skus, prefix := page.query["sku"], page.query.Get("prefix")
	if len(skus) > maxSKUs {
		err = invalid("sku", fmt.Sprintf("may be given at most %d times", maxSKUs))
	}
	for _, sku := range skus {
		err = cmp.Or(err, stock.CheckSKU(sku))
	}
	if err := cmp.Or(err, stock.CheckText("prefix", prefix, stock.MaxID)); err != nil {
		return reply{}, err
	}
	var body struct {
		Products []*productBody `json:"products"`
		Next     *string        `json:"next_cursor"`
	}
	q := store.ProductQuery{After: page.after, Prefix: prefix, SKUs: strings.Join(skus, "\n"), Limit: page.limit}
	found, err := a.Shop.Products(c.Request.Context(), q)
	body.Next = nextCursor(found, "products", func(p stock.Product) string { return p.SKU })
	for _, p := range found.Items {
		body.Products = append(body.Products, showProduct(p))
	}
	return reply{status: http.StatusOK, body: body}, err
}

func (a *api) listOrders(c *gin.Context) (reply, error) {
	page, err := readPage(c, "orders", "sku", "customer_id", "reference", "status", "shipped")
	q := store.OrderQuery{
		SKU: page.query.Get("sku"), CustomerID: page.query.Get("customer_id"), Reference: page.query.Get("reference"),
		Status: order.Status(page.query.Get("status")), ToPack: page.query.Has("shipped"), Limit: page.limit,
	}
	if q.ToPack && (page.query.Get("shipped") != "false" || q.Status != order.Confirmed) {
		err = invalid("shipped", "has one use: status=confirmed&shipped=false lists the orders that have units to pack")
	}
	if err := cmp.Or(err, checkOrderFilters(q)); err != nil {
		return reply{}, err
	}
	if q.After, err = uuid.Parse(cmp.Or(page.after, uuid.Nil.String())); err != nil {
		return reply{}, errCursor
	}
	var body struct {
		Orders []order.Order `json:"orders"`
		Next   *string       `json:"next_cursor"`
	}
	found, err := a.Shop.Orders(c.Request.Context(), q)
	body.Orders = found.Items
	body.Next = nextCursor(found, "orders", func(o order.Order) string { return o.ID.String() })
	return reply{status: http.StatusOK, body: body}, err
}

func checkOrderFilters(q store.OrderQuery) (err error) {
	if !slices.Contains([]order.Status{"", order.Reserved, order.Confirmed, order.Cancelled, order.Expired}, q.Status) {
		return invalid("status", "must be reserved, confirmed, cancelled or expired")
	}
	if q.SKU != "" {
		err = stock.CheckSKU(q.SKU)
	}
	if q.CustomerID != "" {
		err = cmp.Or(err, stock.CheckID("customer_id", q.CustomerID))
	}
	return cmp.Or(err, checkNote(order.Note{Reference: q.Reference}))
}
