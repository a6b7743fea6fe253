package batch

// Keys counts the keys that the batcher knows of, and their entries in its lists.
func (b *Batcher[R]) Keys() int { return len(b.keys) + b.untried.Len() + b.stuck.Len() }
