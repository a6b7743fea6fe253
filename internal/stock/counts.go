package stock

// MaxShelfVersion is the highest shelf version, after which versions wrap to 0. Shelf versions are exported to
// spreadsheets, which would round a longer number.
const MaxShelfVersion = 99_999_999_999

// Counts are a product's ledger, or a change in it. Available, Reserved, Confirmed and Decremented add up to Stocked.
type Counts struct {
	// Stocked is the net number of units ever brought in, including those that have since been sold.
	Stocked     int64 `json:"stocked"`
	Available   int64 `json:"available"`
	Reserved    int64 `json:"reserved"`
	Confirmed   int64 `json:"confirmed"`
	Decremented int64 `json:"decremented"`
	// Shipped is a part of Confirmed.
	Shipped int64 `json:"shipped"`

	// Short is the number of units that unshipped orders need, but that the last stocktake did not find. A
	// stocktake is a physical count of the units on the shelf.
	Short int64 `json:"-"`
	// ShelfVersion is incremented whenever OnHand changes, and by every stocktake. It shows whether units have
	// arrived or left since a stocktake began. OnHand cannot show that: it is the same again after two units have
	// arrived and two have left.
	ShelfVersion int64 `json:"-"`
}

// Unshipped returns the units of reserved and confirmed orders that have not been shipped.
func (c Counts) Unshipped() int64 { return c.Reserved + c.Confirmed - c.Shipped }

// OnHand returns the units that should be on the shelf. Reserving and paying do not change the number.
func (c Counts) OnHand() int64 { return c.Available + c.Unshipped() }

// Plus returns the sum of c and other, field by field.
func (c Counts) Plus(other Counts) Counts { return c.add(other, +1) }

// Minus returns c minus other, field by field.
func (c Counts) Minus(other Counts) Counts { return c.add(other, -1) }

func (c Counts) add(other Counts, sign int64) Counts {
	const versions = MaxShelfVersion + 1
	c.Stocked += sign * other.Stocked
	c.Available += sign * other.Available
	c.Reserved += sign * other.Reserved
	c.Confirmed += sign * other.Confirmed
	c.Decremented += sign * other.Decremented
	c.Shipped += sign * other.Shipped
	c.Short += sign * other.Short
	c.ShelfVersion = (c.ShelfVersion + sign*other.ShelfVersion + versions) % versions
	return c
}
