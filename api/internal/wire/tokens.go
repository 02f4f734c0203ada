package wire

// HoldsNumber tells an array of token ids from a batch.
func (v Value) HoldsNumber() bool { return holdsNumber(v) }
