package expr

import (
	"cmp"
	"slices"
	"sort"
	"unicode/utf8"
)

// Runes is a set of characters: the first and last of each range, in order. It holds no surrogate.
type Runes []rune

// AllRunes holds every character.
var AllRunes = Runes{0, 0xD7FF, 0xE000, utf8.MaxRune}

// NewRunes takes the first and last of each range, in any order of ranges.
func NewRunes(bounds ...rune) Runes {
	var set Runes
	for _, r := range slices.SortedFunc(slices.Chunk(bounds, 2), func(a, b []rune) int { return cmp.Compare(a[0], b[0]) }) {
		if last := len(set) - 1; last > 0 && r[0] <= set[last]+1 {
			set[last] = max(set[last], r[1])
		} else {
			set = append(set, r...)
		}
	}
	return set.And(AllRunes)
}

// Has reports whether r is in the set.
func (s Runes) Has(r rune) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i] >= r })
	return i < len(s) && (i%2 == 1 || s[i] == r)
}

// And returns the characters that are in both sets.
func (s Runes) And(t Runes) (both Runes) {
	for len(s) > 0 && len(t) > 0 {
		if lo, hi := max(s[0], t[0]), min(s[1], t[1]); lo <= hi {
			both = append(both, lo, hi)
		}
		if s[1] < t[1] {
			s = s[2:]
		} else {
			t = t[2:]
		}
	}
	return both
}

// Not returns the other characters.
func (s Runes) Not() Runes {
	gaps := Runes{0}
	for r := range slices.Chunk(s, 2) {
		gaps = append(gaps, r[0]-1, r[1]+1)
	}
	return append(gaps, utf8.MaxRune).And(AllRunes)
}

// Char matches one character of the set, in UTF-8.
func (b *Builder) Char(set Runes) *Expr {
	b.Spend(1 + len(set)/8)
	e, ok := b.chars[string(set)]
	if !ok {
		var choices []*Expr
		for _, sameLength := range []Runes{{0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xFFFF}, {0x10000, utf8.MaxRune}} {
			if part := set.And(sameLength); len(part) > 0 {
				choices = append(choices, b.encode(part, 0))
			}
		}
		e = b.Choice(choices...)
		b.chars[string(set)] = e
	}
	return e
}

// encode matches the bytes from an offset on, of characters that agree in their length and their earlier bytes.
func (b *Builder) encode(set Runes, offset int) *Expr {
	byteOf := func(r rune) byte { return string(r)[offset] }
	left := utf8.RuneLen(set[0]) - offset - 1
	// The characters of one block agree in this byte too.
	block := rune(1) << (6 * left)
	var choices []*Expr
	for len(set) > 0 {
		b.Spend(1 + len(set)/16)
		lo, hi := set[0], set[0]|(block-1)
		var rest []*Expr
		if lo%block == 0 && set[1] >= hi {
			hi = (set[1]+1)/block*block - 1
			rest = slices.Repeat([]*Expr{b.byteRange(0x80, 0xBF)}, left)
		} else {
			rest = []*Expr{b.encode(set.And(Runes{lo, hi}), offset+1)}
		}
		choices = append(choices, b.Sequence(b.byteRange(byteOf(lo), byteOf(min(hi, set[1]))), b.Sequence(rest...)))
		set = set.And(Runes{hi + 1, utf8.MaxRune})
	}
	return b.Choice(choices...)
}
