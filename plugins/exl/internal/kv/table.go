package kv

import "github.com/tacho/tacho/plugins/internal/sched"

// table is the page table of one pool. It knows nothing of the pages' contents. Sequences share the pages of a common
// prefix, and a shared page is copied when a sequence appends to it.
type table struct {
	pages, pageTokens int
	sequences         []sequence
	// refCounts counts the sequences that hold each page. It grows as pages are first used, since a pool without layers
	// takes no memory and so may be of any size.
	refCounts []int
	// free lists the pages that were used and released. They are reused first, since their memory is already committed.
	free     []int
	copyPage func(dst, src int)
}

type sequence struct {
	pages  []int
	length int
	// dropped counts the leading pages that have left the sliding window and been released.
	dropped int
	// reserved counts the positions past the sequence's end that have pages for an MTP head's draft.
	reserved int
}

func newTable(sequences, pages, pageTokens int, copyPage func(dst, src int)) *table {
	return &table{pages: pages, pageTokens: pageTokens, sequences: make([]sequence, sequences), copyPage: copyPage}
}

// Free returns the number of tokens that the unused pages can hold.
func (t *table) Free() int { return t.freePages() * t.pageTokens }

func (t *table) freePages() int { return t.pages - len(t.refCounts) + len(t.free) }

// Len is the length of a sequence.
func (t *table) Len(s sched.Seq) int { return t.sequences[s].length }

// Pages returns a sequence's pages, which are valid until it changes. Dropped pages appear as page 0.
func (t *table) Pages(s sched.Seq) []int { return t.sequences[s].pages }

// Extend gives each span's tokens room in pages that only its sequence holds. If it fails, no sequence has grown.
func (t *table) Extend(spans []sched.Span) error {
	for seq, s := range t.sequences {
		if s.reserved > 0 {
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

// reserveDraft gives a sequence unshared pages for n positions past its end, without changing its length. It fails
// unless n − 1 positions are already reserved.
func (t *table) reserveDraft(seq sched.Seq, n int) bool {
	s := &t.sequences[seq]
	length := s.length
	if n == 1 {
		t.Truncate(seq, length)
	}
	if s.reserved != n-1 || t.needed(s, n) > t.freePages() {
		return false
	}
	t.grow(seq, length+n)
	s.length, s.reserved = length, n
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
		t.refCounts[page]++
	}
}

// Truncate cuts a sequence to n tokens.
func (t *table) Truncate(seq sched.Seq, n int) {
	s, kept := &t.sequences[seq], t.pagesFor(n)
	for i := len(s.pages) - 1; i >= max(kept, s.dropped); i-- {
		t.release(s.pages[i])
	}
	s.pages, s.length, s.dropped, s.reserved = s.pages[:kept], n, min(s.dropped, kept), 0
}

// drop releases the first page that a sequence still holds.
func (t *table) drop(seq sched.Seq) {
	s := &t.sequences[seq]
	t.release(s.pages[s.dropped])
	s.pages[s.dropped] = 0
	s.dropped++
}

// skip starts an empty sequence as if its first pages had been dropped.
func (t *table) skip(seq sched.Seq, pages int) {
	s := &t.sequences[seq]
	s.pages, s.length, s.dropped = append(s.pages, make([]int, pages)...), pages*t.pageTokens, pages
}

func (t *table) release(page int) {
	if t.refCounts[page]--; t.refCounts[page] == 0 {
		t.free = append(t.free, page)
	}
}

func (t *table) pagesFor(tokens int) int { return (tokens + t.pageTokens - 1) / t.pageTokens }

func (t *table) endsInSharedPage(s *sequence) bool {
	return s.length%t.pageTokens != 0 && t.refCounts[s.pages[s.length/t.pageTokens]] > 1
}

func (t *table) take() int {
	if len(t.free) == 0 {
		t.refCounts = append(t.refCounts, 1)
		return len(t.refCounts) - 1
	}
	page := t.free[len(t.free)-1]
	t.free, t.refCounts[page] = t.free[:len(t.free)-1], 1
	return page
}
