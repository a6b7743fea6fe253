package loadtest

import (
	"cmp"
	"errors"
	"fmt"

	"shop/loadtest/internal/workload"
)

type (
	// A Workload describes what buyers order and at what rate, and the delays that are simulated in the service.
	Workload = workload.Workload
	// A Shape says how many products there are, and how each order picks among them.
	Shape = workload.Shape
)

// ShapeFlags choose a shape and override parts of it. The commands that send traffic share them.
type ShapeFlags struct {
	Shape    string   `placeholder:"NAME" help:"What buyers order: hot, carts, store or spread."`
	Products *int     `placeholder:"N" help:"Overrides the shape: how many products there are."`
	CartSize string   `placeholder:"1-4" help:"Overrides the shape: different products in an order, such as 3 or 1-4."`
	Skew     *float64 `placeholder:"S" help:"Overrides the shape: s in Zipf's law; 0 picks products evenly."`
}

// Resolve returns the shape that the flags describe, or the zero Shape if no flag was given. Its errors name the flag.
func (f ShapeFlags) Resolve() (shape Shape, err error) {
	if f == (ShapeFlags{}) {
		return shape, nil
	}
	shape, err = workload.ShapeNamed(cmp.Or(f.Shape, workload.Hot.Name))
	if err != nil {
		return shape, fmt.Errorf("--shape %w", err)
	}
	if f.Products != nil {
		shape.Products = *f.Products
		shape.CartSize.Min = min(shape.CartSize.Min, shape.Products)
		shape.CartSize.Max = min(shape.CartSize.Max, shape.Products)
	}
	if f.CartSize != "" {
		shape.CartSize, err = workload.ParseCartSize(f.CartSize)
		if err != nil {
			return shape, fmt.Errorf("--cart-size %w", err)
		}
	}
	if f.Skew != nil {
		shape.Skew = *f.Skew
	}
	if f.Shape == "" && shape != workload.Hot {
		shape.Name = "custom"
	}
	if shape.Products == 1 && f.Skew != nil && shape.Skew > 0 {
		return shape, errors.New("--skew needs several products: add --products, or another --shape")
	}
	return shape, shape.Validate()
}
