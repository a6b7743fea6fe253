package stock

// MaxShelfVersion is the last shelf version before they begin again at 0. Spreadsheets show longer numbers rounded.
const MaxShelfVersion = 99_999_999_999

// Counts are a product's ledger, or a change in it. Available, Reserved, Confirmed and Decremented add up to Stocked.
type Counts struct {
	Stocked     int64 `json:"stocked"`
	Available   int64 `json:"available"`
	Reserved    int64 `json:"reserved"`
	Confirmed   int64 `json:"confirmed"`
	Decremented int64 `json:"decremented"`
	// Shipped is a part of Confirmed.
	Shipped int64 `json:"shipped"`

	// Short is the units of unshipped orders that the last count did not find.
	Short int64 `json:"-"`
	// ShelfVersion rises whenever OnHand changes, and with every count. So it tells whether a count is still true,
	// which OnHand cannot: after two units have arrived and two have left, that is the same again.
	ShelfVersion int64 `json:"-"`
}

// Unshipped is the units that orders have, and that have not left.
func (c Counts) Unshipped() int64 { return c.Reserved + c.Confirmed - c.Shipped }

// OnHand is what should be on the shelf. Reserving and paying do not move it.
func (c Counts) OnHand() int64 { return c.Available + c.Unshipped() }

// Plus adds other to each count.
func (c Counts) Plus(other Counts) Counts { return c.add(other, +1) }

// Minus takes other from each count.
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
