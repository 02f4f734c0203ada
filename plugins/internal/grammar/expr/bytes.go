package expr

import (
	"math"
	"math/bits"
)

// ByteSet is a set of bytes.
type ByteSet [4]uint64

// AllBytes holds every byte.
var AllBytes = ByteSet{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}

// Has reports whether c is in the set.
func (s *ByteSet) Has(c byte) bool { return s[c>>6]>>(c&63)&1 != 0 }

// Add puts c in the set.
func (s *ByteSet) Add(c byte) { s[c>>6] |= 1 << (c & 63) }

// Remove takes c out of the set.
func (s *ByteSet) Remove(c byte) { s[c>>6] &^= 1 << (c & 63) }

// Len is the number of bytes in the set.
func (s *ByteSet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Least is the lowest byte of a set that has one.
func (s *ByteSet) Least() byte {
	i := 0
	for s[i] == 0 {
		i++
	}
	return byte(64*i + bits.TrailingZeros64(s[i]))
}

// Merge adds all of another set.
func (s *ByteSet) Merge(other *ByteSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// Classes numbers the runs of bytes that a grammar cannot tell apart.
type Classes [256]uint8

// Len is the number of classes.
func (c *Classes) Len() int { return int(c[255]) + 1 }

func (b *Builder) classes() (classes Classes) {
	var starts ByteSet
	for _, e := range b.all {
		switch e.Kind {
		case Byte:
			var carry uint64
			for i, word := range e.First {
				starts[i] |= word ^ (word<<1 | carry)
				carry = word >> 63
			}
		case Literal:
			for i := range len(e.Text) {
				starts.Add(e.Text[i])
				starts.Add(e.Text[i] + 1)
			}
		}
	}
	for c := 1; c < len(classes); c++ {
		if classes[c] = classes[c-1]; starts.Has(byte(c)) {
			classes[c]++
		}
	}
	return classes
}

func (b *Builder) byteRange(lo, hi byte) *Expr {
	e, ok := b.ranges[[2]byte{lo, hi}]
	if !ok {
		e = b.add(Expr{Kind: Byte})
		for c := int(lo); c <= int(hi); c++ {
			e.First.Add(byte(c))
		}
		b.ranges[[2]byte{lo, hi}] = e
	}
	return e
}
