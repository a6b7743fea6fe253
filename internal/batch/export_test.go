package batch

// KeyCount counts the keys that the batcher knows of, plus the entries in its untried and stuck lists.
func (b *Batcher[R]) KeyCount() int { return len(b.keys) + b.untriedKeys.Len() + b.stuckKeys.Len() }
