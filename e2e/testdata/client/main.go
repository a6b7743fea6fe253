// This program buys through client.go, which a test generates from the OpenAPI document.
// Its arguments are the instance's URL, its API token, and a SKU of which 3 units are left.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
)

func main() {
	ctx := context.Background()
	url, token, sku := os.Args[1], os.Args[2], os.Args[3]
	shop := must(NewClientWithResponses(url, WithRequestEditorFn(func(_ context.Context, r *http.Request) error {
		r.Header.Set("Authorization", "Bearer "+token)
		return nil
	})))
	cart := PlaceOrderJSONRequestBody{CustomerId: "ada", Items: []struct {
		Quantity Quantity   `json:"quantity"`
		Sku      Identifier `json:"sku"`
	}{{Sku: sku, Quantity: 2}}}

	params := &PlaceOrderParams{IdempotencyKey: new("checkout-1")}
	order := must(shop.PlaceOrderWithResponse(ctx, params, cart)).JSON201
	fmt.Println(order.Status)
	fmt.Println(must(shop.GetProductWithResponse(ctx, sku)).JSON200.Available, "left")
	fmt.Println(must(shop.PlaceOrderWithResponse(ctx, nil, cart)).ApplicationproblemJSON409.Code)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
