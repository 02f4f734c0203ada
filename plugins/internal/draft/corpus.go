package draft

import (
	"math/bits"

	"github.com/tacho/tacho/sdk"
)

const (
	// longestMatch is where a match is as convincing as it gets.
	longestMatch = 32
	// mostPlaces is how many of the latest places of each order are looked at, so a search is as quick in any corpus.
	mostPlaces = 16
)

// orders are the lengths of context by which places are found.
var orders = [...]int{8, 3, 1}

// corpus is a text to copy from. It only grows. A negative token, such as an image's cell, matches nothing.
type corpus struct {
	tokens []int32
	source sdk.DraftSource
	// For each order, latest has a place for each hash of a context, and earlier leads from a place to the one before. 0 is none,
	// and -1 marks a token that is only context.
	latest, earlier [len(orders)][]int32
}

// place is a token in a corpus, and how many tokens before it match the text.
type place struct {
	in        *corpus
	at, match int
	// resumed says that it is just past where a copy broke off.
	resumed bool
}

// newCorpus suits about that many tokens.
func newCorpus(source sdk.DraftSource, size int) *corpus {
	c := &corpus{source: source}
	for i := range c.latest {
		c.latest[i], c.earlier[i] = make([]int32, 1<<bits.Len(uint(max(size-1, 0)/2))), make([]int32, 0, size)
	}
	return c
}

// grow takes the tokens so far and more. Those before from are only context, and are never found.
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

// search appends the places that follow the text's end, the latest of each order first.
func (c *corpus) search(places []place, text []int32) []place {
	below := longestMatch + 1
	for i, order := range orders {
		if order > len(text) {
			continue
		}
		at := *c.bucket(i, text)
		// Other contexts share the bucket, so more are passed than are taken.
		for passed, taken := 0, 0; at > 0 && passed < 4*mostPlaces && taken < mostPlaces; at, passed = c.earlier[i][at], passed+1 {
			if p := c.place(int(at), text); p.match >= order && p.match < below {
				places, taken = append(places, p), taken+1
			}
		}
		below = order
	}
	return places
}

func (c *corpus) place(at int, text []int32) place {
	n := 0
	for n < min(longestMatch, at, len(text)) && c.tokens[at-1-n] == text[len(text)-1-n] && c.tokens[at-1-n] >= 0 {
		n++
	}
	return place{in: c, at: at, match: n}
}
