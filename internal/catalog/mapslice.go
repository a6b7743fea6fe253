package catalog

// mapSlice returns value(item) for each item.
func mapSlice[Item, Value any](items []Item, value func(Item) Value) []Value {
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}
