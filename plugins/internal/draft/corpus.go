package draft

import (
	"math/bits"

	"github.com/tacho/tacho/sdk"
)

const (
	// maxMatch is the match length beyond which a longer match is no more convincing.
	maxMatch = 32
	// maxOccurrences is how many of the latest occurrences a search takes for each order, so that its time does not
	// grow with the corpus.
	maxOccurrences = 16
)

// orders are the n-gram lengths that a corpus indexes.
var orders = [...]int{8, 3, 1}

// corpus is a text with an n-gram index, which drafts are copied from. It only grows. A negative token, such as an
// image's cell, matches nothing.
type corpus struct {
	tokens []int32
	source sdk.DraftSource
	// Each order has a hash table with chains. latest maps an n-gram's hash to the position after its last occurrence,
	// and earlier maps a position to the one before it in the chain. 0 ends a chain, and -1 marks a token that is only
	// context.
	latest, earlier [len(orders)][]int32
}

// occurrence is a position in a corpus. match is how many tokens before it equal the end of the text being continued.
type occurrence struct {
	in        *corpus
	at, match int
	// resumed says that the position is just past where a copy broke off.
	resumed bool
}

// newCorpus returns an empty corpus that is sized for about that many tokens.
func newCorpus(source sdk.DraftSource, size int) *corpus {
	c := &corpus{source: source}
	for i := range c.latest {
		c.latest[i], c.earlier[i] = make([]int32, 1<<bits.Len(uint(max(size-1, 0)/2))), make([]int32, 0, size)
	}
	return c
}

// grow indexes the tokens that were appended since the last call. Those before from are only context, and are never
// found.
func (c *corpus) grow(tokens []int32, from int) {
	for i, order := range orders {
		for at := len(c.tokens); at < len(tokens); at++ {
			earlier := int32(-1)
			if at >= max(from, order) && tokens[at] >= 0 {
				latest := c.bucket(i, tokens[:at])
				earlier, *latest = *latest, int32(at)
			}
			c.earlier[i] = append(c.earlier[i], earlier)
		}
	}
	c.tokens = tokens
}

// tail returns a new corpus of the last n tokens, with room for size.
func (c *corpus) tail(n, size int) *corpus {
	tail, start := newCorpus(c.source, size), len(c.tokens)-n
	tokens := append(make([]int32, 0, size), c.tokens[start:]...)
	for at := range n {
		from := 0
		if c.earlier[len(orders)-1][start+at] < 0 {
			from = n
		}
		tail.grow(tokens[:at+1], from)
	}
	tail.tokens = tokens
	return tail
}

func (c *corpus) bucket(i int, text []int32) *int32 {
	var hash uint64
	for _, token := range text[len(text)-orders[i]:] {
		hash = (hash + uint64(token) + 1) * 0x9e3779b97f4a7c15
	}
	return &c.latest[i][int(hash>>32)&(len(c.latest[i])-1)]
}

// search appends the positions that follow an occurrence of the text's end, the latest of each order first.
func (c *corpus) search(occurrences []occurrence, text []int32) []occurrence {
	below := maxMatch + 1
	for i, order := range orders {
		if order > len(text) {
			continue
		}
		at := *c.bucket(i, text)
		// Other n-grams share the bucket, so more entries are visited than are taken.
		for passed, taken := 0, 0; at > 0 && passed < 4*maxOccurrences && taken < maxOccurrences; at, passed = c.earlier[i][at], passed+1 {
			if p := c.occurrence(int(at), text); p.match >= order && p.match < below {
				occurrences, taken = append(occurrences, p), taken+1
			}
		}
		below = order
	}
	return occurrences
}

func (c *corpus) occurrence(at int, text []int32) occurrence {
	n := 0
	for n < min(maxMatch, at, len(text)) && c.tokens[at-1-n] == text[len(text)-1-n] && c.tokens[at-1-n] >= 0 {
		n++
	}
	return occurrence{in: c, at: at, match: n}
}
