package workload

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Shape says how many products there are, and how each order picks among them. An order is for one unit of each
// product that it picks.
type Shape struct {
	Name     string   `json:"name"`
	Products int      `json:"products"`
	CartSize CartSize `json:"cart_size"`
	// Skew is s in Zipf's law: the nth most popular product is picked in proportion to 1/n^s. 0 picks evenly.
	Skew float64 `json:"skew"`
	// AlwaysHot puts the most popular product in every cart. That product's SKU sorts last.
	// So an instance that locks in the order of SKUs holds the cart's other locks while it waits for the last lock.
	AlwaysHot bool `json:"always_hot"`
}

// The four shapes.
var (
	Hot    = Shape{Name: "hot", Products: 1, CartSize: CartSize{1, 1}}
	Carts  = Shape{Name: "carts", Products: 1000, CartSize: CartSize{2, 2}, AlwaysHot: true}
	Store  = Shape{Name: "store", Products: 5000, CartSize: CartSize{1, 4}, Skew: 1.1}
	Spread = Shape{Name: "spread", Products: 1000, CartSize: CartSize{1, 1}}

	Shapes = []Shape{Hot, Carts, Store, Spread}
)

const (
	maxProducts = 100_000
	maxCart     = 100 // the most different products that the service accepts in an order
	maxSkew     = 10
)

// ShapeNamed finds one of Shapes by its name, ignoring case. The error's text is meant to follow the name of a flag or
// a field.
func ShapeNamed(name string) (Shape, error) {
	i := slices.IndexFunc(Shapes, func(s Shape) bool { return strings.EqualFold(s.Name, strings.TrimSpace(name)) })
	if i < 0 {
		return Shape{}, fmt.Errorf("takes hot, carts, store or spread; not %q", name)
	}
	return Shapes[i], nil
}

// Validate checks a shape whose fields were overridden by flags. The error names the flag.
func (s Shape) Validate() error {
	switch {
	case s.Products < 1 || s.Products > maxProducts:
		return fmt.Errorf("--products must be from 1 to %d", maxProducts)
	case s.CartSize.Min < 1 || s.CartSize.Min > s.CartSize.Max || s.CartSize.Max > maxCart:
		return fmt.Errorf("--cart-size must be from 1 to %d, with the smaller number first", maxCart)
	case s.CartSize.Max > s.Products:
		return fmt.Errorf("--cart-size %s needs at least as many --products, and this shape has %d",
			s.CartSize, s.Products)
	case s.Skew < 0 || s.Skew > maxSkew || math.IsNaN(s.Skew):
		return fmt.Errorf("--skew must be from 0 to %d", maxSkew)
	}
	return nil
}

// String describes an order in a phrase.
func (s Shape) String() string {
	if s.Products == 1 || s.AlwaysHot && s.CartSize.Max == 1 {
		return "one product, the same for all"
	}
	how := "picked evenly"
	if s.Skew > 0 {
		how = fmt.Sprintf("picked by Zipf's law with s = %g", s.Skew)
	}
	if s.AlwaysHot {
		others := CartSize{Min: s.CartSize.Min - 1, Max: s.CartSize.Max - 1}
		return fmt.Sprintf("the hot product and %s of %d others, %s", others, s.Products-1, how)
	}
	return fmt.Sprintf("%s of %d products, %s", s.CartSize, s.Products, how)
}

// A CartSize is how many different products an order has. All sizes from Min to Max are equally likely.
type CartSize struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// ParseCartSize reads "3" or "1-4".
func ParseCartSize(text string) (CartSize, error) {
	low, high, isRange := strings.Cut(strings.ReplaceAll(text, "–", "-"), "-")
	if !isRange {
		high = low
	}
	least, lowErr := strconv.Atoi(strings.TrimSpace(low))
	most, highErr := strconv.Atoi(strings.TrimSpace(high))
	if errors.Join(lowErr, highErr) != nil {
		return CartSize{}, fmt.Errorf("must be a number such as 3, or a range such as 1-4; not %q", text)
	}
	return CartSize{least, most}, nil
}

func (c CartSize) String() string {
	if c.Min == c.Max {
		return strconv.Itoa(c.Min)
	}
	return fmt.Sprintf("%d-%d", c.Min, c.Max)
}
