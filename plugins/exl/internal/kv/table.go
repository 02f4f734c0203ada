package kv

import "github.com/tacho/tacho/plugins/internal/sched"

// table says which pages each sequence has. It knows nothing of what is in them.
// Sequences share the pages of a common prefix, and one that goes on from the middle of a shared page gets a copy of it.
type table struct {
	pages, pageTokens int
	sequences         []sequence
	// holders counts the sequences that have each page. It grows as pages are first used, since no memory bounds
	// a pool that has no layers.
	holders []int
	// free has the pages that were used before. They go first, as their memory has been touched.
	free     []int
	copyPage func(dst, src int)
}

type sequence struct {
	pages  []int
	length int
	// dropped counts the first pages that it no longer has.
	dropped int
	// lent counts the positions past its end that it has pages for.
	lent int
}

func newTable(sequences, pages, pageTokens int, copyPage func(dst, src int)) *table {
	return &table{pages: pages, pageTokens: pageTokens, sequences: make([]sequence, sequences), copyPage: copyPage}
}

// Free is the number of tokens in the pages that no sequence has.
func (t *table) Free() int { return t.freePages() * t.pageTokens }

func (t *table) freePages() int { return t.pages - len(t.holders) + len(t.free) }

// Len is the length of a sequence.
func (t *table) Len(s sched.Seq) int { return t.sequences[s].length }

// Pages lists a sequence's pages, until it next changes. Page 0 stands in for those that it has dropped.
func (t *table) Pages(s sched.Seq) []int { return t.sequences[s].pages }

// Extend gives each span's tokens a place in pages that only its sequence has, or else changes nothing.
func (t *table) Extend(spans []sched.Span) error {
	for seq, s := range t.sequences {
		if s.lent > 0 {
			t.Truncate(sched.Seq(seq), s.length)
		}
	}
	if !t.fits(spans) {
		return sched.ErrNoSpace
	}
	for _, span := range spans {
		t.grow(span.Seq, t.Len(span.Seq)+len(span.Tokens))
	}
	return nil
}

func (t *table) fits(spans []sched.Span) bool {
	needed := 0
	for _, span := range spans {
		needed += t.needed(&t.sequences[span.Seq], len(span.Tokens))
	}
	return needed <= t.freePages()
}

// needed counts the pages that a sequence would take for more tokens.
func (t *table) needed(s *sequence, tokens int) int {
	pages := t.pagesFor(s.length+tokens) - len(s.pages)
	if t.endsInSharedPage(s) {
		pages++
	}
	return pages
}

// lend gives a sequence pages of its own for n more positions, if it has them for one fewer, and leaves its length.
func (t *table) lend(seq sched.Seq, n int) bool {
	s := &t.sequences[seq]
	length := s.length
	if n == 1 {
		t.Truncate(seq, length)
	}
	if s.lent != n-1 || t.needed(s, n) > t.freePages() {
		return false
	}
	t.grow(seq, length+n)
	s.length, s.lent = length, n
	return true
}

func (t *table) grow(seq sched.Seq, length int) {
	s := &t.sequences[seq]
	if t.endsInSharedPage(s) {
		last := &s.pages[s.length/t.pageTokens]
		shared := *last
		*last = t.take()
		t.copyPage(*last, shared)
		t.release(shared)
	}
	for s.length = length; len(s.pages) < t.pagesFor(length); {
		s.pages = append(s.pages, t.take())
	}
}

// Fork gives the empty dst the pages of the first n tokens of src.
func (t *table) Fork(dst, src sched.Seq, n int) {
	s, from := &t.sequences[dst], &t.sequences[src]
	s.pages, s.length = append(s.pages, from.pages[:t.pagesFor(n)]...), n
	s.dropped = min(from.dropped, len(s.pages))
	for _, page := range s.pages[s.dropped:] {
		t.holders[page]++
	}
}

// Truncate cuts a sequence to n tokens.
func (t *table) Truncate(seq sched.Seq, n int) {
	s, kept := &t.sequences[seq], t.pagesFor(n)
	for i := len(s.pages) - 1; i >= max(kept, s.dropped); i-- {
		t.release(s.pages[i])
	}
	s.pages, s.length, s.dropped, s.lent = s.pages[:kept], n, min(s.dropped, kept), 0
}

// drop takes away the first page that a sequence still has.
func (t *table) drop(seq sched.Seq) {
	s := &t.sequences[seq]
	t.release(s.pages[s.dropped])
	s.pages[s.dropped] = 0
	s.dropped++
}

// skip begins an empty sequence with that many dropped pages.
func (t *table) skip(seq sched.Seq, pages int) {
	s := &t.sequences[seq]
	s.pages, s.length, s.dropped = append(s.pages, make([]int, pages)...), pages*t.pageTokens, pages
}

func (t *table) release(page int) {
	if t.holders[page]--; t.holders[page] == 0 {
		t.free = append(t.free, page)
	}
}

func (t *table) pagesFor(tokens int) int { return (tokens + t.pageTokens - 1) / t.pageTokens }

func (t *table) endsInSharedPage(s *sequence) bool {
	return s.length%t.pageTokens != 0 && t.holders[s.pages[s.length/t.pageTokens]] > 1
}

func (t *table) take() int {
	if len(t.free) == 0 {
		t.holders = append(t.holders, 1)
		return len(t.holders) - 1
	}
	page := t.free[len(t.free)-1]
	t.free, t.holders[page] = t.free[:len(t.free)-1], 1
	return page
}
