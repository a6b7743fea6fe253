package batch

// Keys counts the keys that the batcher knows of, plus the entries in its untried and stuck lists.
func (b *Batcher[R]) Keys() int { return len(b.keys) + b.untried.Len() + b.stuck.Len() }
