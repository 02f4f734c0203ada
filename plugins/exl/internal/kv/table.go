// Package kv keeps the page tables of a KV cache. Sequences share the pages of a common prefix, and one that
// goes on from the middle of a shared page gets a copy of it.
package kv

import "github.com/tacho/tacho/plugins/internal/sched"

// Table says which pages each sequence has. It knows nothing of what is in them.
type Table struct {
	pageTokens int
	sequences  []sequence
	// holders counts the sequences that have each page.
	holders []int
	// free is a stack, so that memory which has been touched is used first.
	free     []int
	copyPage func(dst, src int)
}

type sequence struct {
	pages  []int
	length int
}

// New returns a table of empty sequences.
func New(sequences, pages, pageTokens int, copyPage func(dst, src int)) *Table {
	t := &Table{pageTokens: pageTokens, sequences: make([]sequence, sequences), holders: make([]int, pages), copyPage: copyPage}
	for page := pages - 1; page >= 0; page-- {
		t.free = append(t.free, page)
	}
	return t
}

// Free is the number of tokens in the pages that no sequence has.
func (t *Table) Free() int { return len(t.free) * t.pageTokens }

// Len is the length of a sequence.
func (t *Table) Len(s sched.Seq) int { return t.sequences[s].length }

// Pages lists a sequence's pages, until it next changes.
func (t *Table) Pages(s sched.Seq) []int { return t.sequences[s].pages }

// Extend gives each span's tokens a place in pages that only its sequence has, or else changes nothing.
func (t *Table) Extend(spans []sched.Span) error {
	needed := 0
	for _, span := range spans {
		s := &t.sequences[span.Seq]
		if needed += t.pagesFor(s.length+len(span.Tokens)) - len(s.pages); t.endsInSharedPage(s) {
			needed++
		}
	}
	if needed > len(t.free) {
		return sched.ErrNoSpace
	}
	for _, span := range spans {
		s := &t.sequences[span.Seq]
		if t.endsInSharedPage(s) {
			last := &s.pages[len(s.pages)-1]
			shared := *last
			*last = t.take()
			t.copyPage(*last, shared)
			t.holders[shared]--
		}
		for s.length += len(span.Tokens); len(s.pages) < t.pagesFor(s.length); {
			s.pages = append(s.pages, t.take())
		}
	}
	return nil
}

// Fork implements [sched.Model].
func (t *Table) Fork(dst, src sched.Seq, n int) int {
	s := &t.sequences[dst]
	s.pages, s.length = append(s.pages, t.sequences[src].pages[:t.pagesFor(n)]...), n
	for _, page := range s.pages {
		t.holders[page]++
	}
	return n
}

// Truncate implements [sched.Model].
func (t *Table) Truncate(seq sched.Seq, n int) int {
	s := &t.sequences[seq]
	for len(s.pages) > t.pagesFor(n) {
		page := s.pages[len(s.pages)-1]
		s.pages = s.pages[:len(s.pages)-1]
		if t.holders[page]--; t.holders[page] == 0 {
			t.free = append(t.free, page)
		}
	}
	s.length = n
	return n
}

func (t *Table) pagesFor(tokens int) int { return (tokens + t.pageTokens - 1) / t.pageTokens }

func (t *Table) endsInSharedPage(s *sequence) bool {
	return s.length%t.pageTokens != 0 && t.holders[s.pages[len(s.pages)-1]] > 1
}

func (t *Table) take() int {
	page := t.free[len(t.free)-1]
	t.free, t.holders[page] = t.free[:len(t.free)-1], 1
	return page
}
