package convert

// Order takes a row or column in GGUF to its place in transformers' tensor. Nil keeps them all where they are.
type Order func(int) int

// Of returns the source of row or column i.
func (o Order) Of(i int) int {
	if o == nil {
		return i
	}
	return o(i)
}

// Interleaved is the order of queries and keys where libllama's rope turns neighbours: transformers' turns
// element i of a head with element i + headSize/2.
func Interleaved(headSize int) Order {
	return func(row int) int {
		i := row % headSize
		return row - i + i/2 + i%2*headSize/2
	}
}

// Tiled is the order of a DeltaNet's value heads, which have that size and begin at first. In transformers
// a key head serves several in a row, and in libllama the key heads take turns.
func Tiled(keyHeads, valueHeads, size, first int) Order {
	return func(i int) int {
		if i < first {
			return i
		}
		head, within := (i-first)/size, (i-first)%size
		return first + (head%keyHeads*(valueHeads/keyHeads)+head/keyHeads)*size + within
	}
}
