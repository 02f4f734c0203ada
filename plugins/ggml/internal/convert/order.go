package convert

// Order maps a row or column index in GGUF to its index in transformers' tensor. A nil Order is the identity.
type Order func(int) int

// Of returns the source of row or column i.
func (o Order) Of(i int) int {
	if o == nil {
		return i
	}
	return o(i)
}

// Interleaved reorders queries and keys for a RoPE that rotates neighbouring elements. transformers pairs element i of
// a head with element i + headSize/2.
func Interleaved(headSize int) Order {
	return func(row int) int {
		i := row % headSize
		return row - i + i/2 + i%2*headSize/2
	}
}

// Tiled reorders a DeltaNet's value heads, which have the given size and begin at index first. In transformers each key
// head serves consecutive value heads, and in libllama consecutive value heads cycle through the key heads.
func Tiled(keyHeads, valueHeads, size, first int) Order {
	return func(i int) int {
		if i < first {
			return i
		}
		head, within := (i-first)/size, (i-first)%size
		return first + (head%keyHeads*(valueHeads/keyHeads)+head/keyHeads)*size + within
	}
}
