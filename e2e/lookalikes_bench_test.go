package e2e_test

import (
	"fmt"
	"testing"
)

// BenchmarkNewName times an import of one new SKU, and the creation of a product in a new group.
// Run it with -benchtime 20x.
func BenchmarkNewName(b *testing.B) {
	for _, stored := range []int{1000, 100_000} {
		i := deploy(b, nil).serve(nil)
		i.callUnchecked("POST", "/v1/imports", numberedRows("sku,stock,limit_group", "p%[1]d,1,g%[1]d", stored))
		b.Run(fmt.Sprint(stored, "/sku"), func(b *testing.B) {
			reportMedian(b, func(n int) {
				i.callUnchecked("POST", "/v1/imports", fmt.Sprintf("sku,stock\nimported%d,1", n))
			})
		})
		b.Run(fmt.Sprint(stored, "/group"), func(b *testing.B) {
			reportMedian(b, func(n int) {
				name := fmt.Sprint("posted", n)
				i.callUnchecked("POST", "/v1/products", productInGroup(name, name))
			})
		})
		i.Stop()
	}
}
