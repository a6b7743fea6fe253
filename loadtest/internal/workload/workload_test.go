package workload_test

import (
	"math"
	"slices"
	"testing"

	"shop/loadtest/internal/workload"
)

const buyers = 20_000

// checkCartsAndCountShares returns the fraction of carts that contain each product. It fails the test if a cart does
// not fit the shape.
func checkCartsAndCountShares(t *testing.T, shape workload.Shape, catalog *workload.Catalog) map[string]float64 {
	t.Helper()
	share, sizes := map[string]float64{}, map[int]bool{}
	for n := range uint64(buyers) {
		cart := catalog.Cart(n)
		distinct := len(slices.Compact(slices.Sorted(slices.Values(cart))))
		if distinct != len(cart) || distinct < shape.CartSize.Min || distinct > shape.CartSize.Max {
			t.Fatalf("%s has the cart %v", shape.Name, cart)
		}
		sizes[distinct] = true
		for _, sku := range cart {
			share[sku] += 1.0 / buyers
		}
	}
	if len(sizes) != shape.CartSize.Max-shape.CartSize.Min+1 {
		t.Errorf("%s has carts of the sizes %v", shape.Name, sizes)
	}
	return share
}

func TestTheSeedFixesEveryCart(t *testing.T) {
	first, again := workload.Store.Catalog("p", 1), workload.Store.Catalog("p", 1)
	other := workload.Store.Catalog("p", 2)
	differ := 0
	for n := range uint64(100) {
		if !slices.Equal(first.Cart(n), again.Cart(n)) {
			t.Fatalf("buyer %d ordered %v, and then %v", n, first.Cart(n), again.Cart(n))
		}
		if !slices.Equal(first.Cart(n), other.Cart(n)) {
			differ++
		}
	}
	if differ < 90 {
		t.Errorf("another seed changed %d of 100 carts", differ)
	}
}

func TestEveryCartHasTheHotProductWhoseNameSortsLast(t *testing.T) {
	catalog := workload.Carts.Catalog("p", 1)
	share := checkCartsAndCountShares(t, workload.Carts, catalog)
	if hot := catalog.SKUs[0]; hot != slices.Max(catalog.SKUs) || share[hot] < 0.9999 || len(share) != 1000 {
		t.Errorf("%s is in %v of the carts, among %d products", hot, share[hot], len(share))
	}
}

func TestPopularityFollowsZipfAndIsUnrelatedToNames(t *testing.T) {
	checkCartsAndCountShares(t, workload.Store, workload.Store.Catalog("p", 1))
	single := workload.Store
	single.CartSize.Max = 1
	catalog := single.Catalog("p", 1)
	share := checkCartsAndCountShares(t, single, catalog)
	got := share[catalog.SKUs[0]] / share[catalog.SKUs[3]]
	want := math.Pow(4, 1.1)
	if math.Abs(got/want-1) > 0.15 {
		t.Errorf("the first product sold %.2f times as often as the fourth, want %.2f", got, want)
	}
	if slices.IsSorted(catalog.SKUs[:10]) {
		t.Errorf("names follow popularity: %v", catalog.SKUs[:10])
	}
}

func TestASteepSkewStillFillsTheCart(t *testing.T) {
	shape := workload.Shape{Products: 5, CartSize: workload.CartSize{Min: 5, Max: 5}, Skew: 10}
	checkCartsAndCountShares(t, shape, shape.Catalog("p", 1))
}

func TestCartSizesAreReadAsTyped(t *testing.T) {
	//nolint:gocritic // the spaces are what a user typed
	for text, want := range map[string]string{
		"3": "3", "1-4": "1-4", " 1 – 4 ": "1-4", "2-2": "2",
		"": "", "1-": "", "1,4": "", "-3": "", // These are refused.
	} {
		size, err := workload.ParseCartSize(text)
		if (err != nil) != (want == "") || err == nil && size.String() != want {
			t.Errorf("%q gave %v, %v", text, size, err)
		}
	}
}
