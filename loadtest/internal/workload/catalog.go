package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

// A Catalog is the products of a shape, and the cart of each buyer.
type Catalog struct {
	// SKUs are in order of popularity, with the most popular first. That differs from their alphabetical order.
	SKUs []string

	shape Shape
	seed  uint64
	// cumulative[i] is the summed popularity of SKUs[0] to SKUs[i].
	cumulative []float64
}

// Catalog returns the shape's catalog. The SKUs are prefix-0, prefix-1 and so on, or just prefix if the shape has only
// one product.
func (s Shape) Catalog(prefix string, seed uint64) *Catalog {
	c := &Catalog{shape: s, seed: seed}
	if s.Products == 1 {
		c.SKUs = []string{prefix}
		return c
	}
	numbers := rand.New(rand.NewPCG(seed, math.MaxUint64)).Perm(s.Products)
	// The hot product gets the highest number, so that its SKU sorts last.
	if s.AlwaysHot {
		last := slices.Index(numbers, s.Products-1)
		numbers[0], numbers[last] = numbers[last], numbers[0]
	}
	digits, sum := len(strconv.Itoa(s.Products-1)), 0.0
	for rank, number := range numbers {
		sum += math.Pow(float64(rank+1), -s.Skew)
		c.SKUs = append(c.SKUs, fmt.Sprintf("%s-%0*d", prefix, digits, number))
		c.cumulative = append(c.cumulative, sum)
	}
	return c
}

// Cart returns the SKUs that the nth buyer orders. The caller must not modify the slice.
func (c *Catalog) Cart(n uint64) []string {
	if len(c.SKUs) == 1 {
		return c.SKUs
	}
	random := rand.New(rand.NewPCG(c.seed, n))
	size := c.shape.CartSize.Min + random.IntN(c.shape.CartSize.Max-c.shape.CartSize.Min+1)
	cart := make([]string, 0, size)
	if c.shape.AlwaysHot {
		cart = append(cart, c.SKUs[0])
	}
	for len(cart) < size {
		cart = append(cart, c.drawNewProduct(random, cart))
	}
	return cart
}

// drawNewProduct draws a product that is not yet in the cart. Under a steep skew nearly every draw is a repeat, so
// after 20 tries it takes the most popular product that is not in the cart.
func (c *Catalog) drawNewProduct(random *rand.Rand, cart []string) string {
	isNew := func(sku string) bool { return !slices.Contains(cart, sku) }
	totalPopularity := c.cumulative[len(c.cumulative)-1]
	for range 20 {
		rank, _ := slices.BinarySearch(c.cumulative, random.Float64()*totalPopularity)
		if isNew(c.SKUs[rank]) {
			return c.SKUs[rank]
		}
	}
	return c.SKUs[slices.IndexFunc(c.SKUs, isNew)]
}
