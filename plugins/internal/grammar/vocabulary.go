package grammar

import (
	"cmp"
	"slices"
	"strings"
)

// Token is one entry of a vocabulary.
type Token struct {
	Piece        string
	Control, End bool
}

// Vocabulary is a model's tokens, arranged for masks, and the grammars lately used with it. It is safe for concurrent use.
type Vocabulary struct {
	// Encode may be set, before any use, to the model's tokenizer for text without control tokens.
	Encode func(text string) []int32

	tokens   []Token
	controls map[string]int32
	// sorted lists the tokens that can be written, in order of spelling.
	sorted []int32
	// special lists the tokens that are not just their bytes.
	special []int32
	// The other tokens are in two tries, so that a mask can skip the plain ones.
	plainTrie, otherTrie trie
	plain                [longestPlain + 1]Mask

	grammars cache
}

// NewVocabulary takes the tokens in order of id.
func NewVocabulary(tokens []Token) *Vocabulary {
	v := &Vocabulary{tokens: tokens, controls: map[string]int32{}}
	for i, t := range tokens {
		id := int32(i)
		if t.Control || t.End {
			v.controls[t.Piece] = id
		}
		if t.special() {
			v.special = append(v.special, id)
		}
		if !t.End && t.Piece != "" {
			v.sorted = append(v.sorted, id)
		}
	}
	slices.SortFunc(v.sorted, func(a, b int32) int {
		return cmp.Or(strings.Compare(tokens[a].Piece, tokens[b].Piece), cmp.Compare(b, a))
	})
	v.plain = plainMasks(tokens)
	isPlain := v.plain[longestPlain].has
	v.plainTrie = v.newTrie(isPlain)
	v.otherTrie = v.newTrie(func(id int32) bool { return !isPlain(id) && !tokens[id].special() })
	return v
}

func (t Token) special() bool { return t.Control || t.End || t.Piece == "" || t.spoofs() }

// longest returns the longest token that the text begins with.
func (v *Vocabulary) longest(text string) (int32, bool) {
	for ; text != ""; text = text[:len(text)-1] {
		i, found := slices.BinarySearchFunc(v.sorted, text, func(id int32, text string) int {
			return strings.Compare(v.tokens[id].Piece, text)
		})
		if found {
			return v.sorted[i], true
		}
	}
	return 0, false
}

// trie holds spellings as nodes in depth-first order, so that a walk reads memory in order.
type trie struct {
	nodes []node
	depth int
}

type node struct {
	// token is the one spelled here, if spells is 1. Each further token with that spelling has a sibling node.
	token int32
	// skip is the index past this node's descendants.
	skip         int32
	depth        int32
	char, spells byte
}

func (v *Vocabulary) newTrie(wanted func(id int32) bool) (t trie) {
	var path []int
	closeTo := func(depth int) {
		for ; len(path) > depth; path = path[:len(path)-1] {
			t.nodes[path[len(path)-1]].skip = int32(len(t.nodes))
		}
	}
	for _, id := range v.sorted {
		if !wanted(id) {
			continue
		}
		spelling, shared := v.tokens[id].Piece, 0
		for shared < min(len(path), len(spelling)-1) && t.nodes[path[shared]].char == spelling[shared] {
			shared++
		}
		for closeTo(shared); len(path) < len(spelling); {
			t.nodes = append(t.nodes, node{depth: int32(len(path)), char: spelling[len(path)]})
			path = append(path, len(t.nodes)-1)
		}
		last := &t.nodes[len(t.nodes)-1]
		last.token, last.spells, t.depth = id, 1, max(t.depth, len(spelling))
	}
	closeTo(0)
	return t
}
