package grammar

import (
	"math"
	"math/bits"
)

// Mask is a set of tokens, with a bit for each.
type Mask []uint64

func emptyMask(tokens int) Mask { return make(Mask, (tokens+63)/64) }

func (k Mask) add(id int32)      { k[id>>6] |= 1 << (id & 63) }
func (k Mask) has(id int32) bool { return k[id>>6]>>(id&63)&1 != 0 }

// Apply copies the logits of the tokens in the set, and makes the others impossible.
func (k Mask) Apply(dst, logits []float32) {
	var impossible [64]float32
	for i := range impossible {
		impossible[i] = float32(math.Inf(-1))
	}
	for i, word := range k {
		to, from := dst[64*i:], logits[64*i:]
		base, exceptions, others := impossible[:], word, from
		if bits.OnesCount64(word) > 32 {
			base, exceptions, others = from[:min(64, len(from))], ^word, impossible[:]
		}
		for n := copy(to, base); bits.TrailingZeros64(exceptions) < n; exceptions &= exceptions - 1 {
			at := bits.TrailingZeros64(exceptions)
			to[at] = others[at]
		}
	}
}

// Mask returns the tokens that [Matcher.Next] allows. The caller must not change it.
func (m *Matcher) Mask(p Position) Mask {
	s := p.state
	if s.mask != nil {
		return s.mask
	}
	mask, known := m.plainMask(s)
	if !known {
		m.walk(&m.vocab.plainTrie, s, mask)
	}
	m.walk(&m.vocab.otherTrie, s, mask)
	for _, id := range m.vocab.special {
		if m.after(s, id) != m.dead {
			mask.add(id)
		}
	}
	if m.namesTokens {
		m.addNamed(s, mask)
	}
	if m.fuel >= 0 {
		s.mask, m.cached, m.bytes = mask, append(m.cached, s), m.bytes+8*len(mask)
	}
	return mask
}

func (m *Matcher) walk(t *trie, start *state, mask Mask) {
	path := make([]*state, t.depth+1)
	path[0] = start
	for i, nodes, dead := 0, t.nodes, m.dead; i < len(nodes); {
		n := &nodes[i]
		from, to := path[n.depth], dead
		if class := int(m.classes[n.char]); class < len(from.next) && from.next[class] != nil {
			to = from.next[class]
		} else if from.first.Has(n.char) {
			to = m.step(from, n.char)
		}
		if to == dead {
			i = int(n.skip)
			continue
		}
		// A branch here would be mispredicted too often.
		mask[n.token>>6] |= uint64(n.spells) << (n.token & 63)
		path[n.depth+1] = to
		i++
	}
}
