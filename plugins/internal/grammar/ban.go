package grammar

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"
)

// maxBanMasks bounds the masks that one reply keeps.
const maxBanMasks = 64

// bans keeps strings out of a reply, whatever their letter case and however they are split into tokens. It is an
// Aho-Corasick automaton over case-folded characters.
type bans struct {
	vocab *Vocabulary
	// spared are the markers that the reply needs. They are allowed whatever words they contain.
	spared []string
	root   *banNode
	masks  map[tail]Mask
}

// banNode stands for a prefix of a banned string.
type banNode struct {
	next map[rune]*banNode
	// shorter is the failure link: the longest other prefix that this one ends with.
	shorter *banNode
	// banned says that the prefix ends with a whole banned string.
	banned bool
}

// tail is the automaton's state after a text: the longest prefix of a banned string that it ends with, and then any
// incomplete character.
type tail struct {
	node    *banNode
	partial string
}

func newBans(texts, spared []string, vocab *Vocabulary) *bans {
	root := &banNode{next: map[rune]*banNode{}}
	for _, text := range texts {
		node := root
		for _, c := range text {
			if c = fold(c); node.next[c] == nil {
				node.next[c] = &banNode{next: map[rune]*banNode{}}
			}
			node = node.next[c]
		}
		node.banned = node != root
	}
	b := &bans{vocab: vocab, spared: spared, root: root, masks: map[tail]Mask{}}
	for queue := []*banNode{root}; len(queue) > 0; queue = queue[1:] {
		for c, child := range queue[0].next {
			child.shorter = b.step(queue[0].shorter, c)
			child.banned, queue = child.banned || child.shorter.banned, append(queue, child)
		}
	}
	return b
}

func fold(c rune) rune { return unicode.ToLower(unicode.ToUpper(c)) }

func (b *bans) step(node *banNode, c rune) *banNode {
	for ; node != nil; node = node.shorter {
		if next := node.next[c]; next != nil {
			return next
		}
	}
	return b.root
}

// after returns the tail after a token, and whether the token completes no banned string. Nil bans allow all.
func (b *bans) after(t tail, id int32) (_ tail, allowed bool) {
	if b == nil {
		return t, true
	}
	token := b.vocab.tokens[id]
	// A control token is not shown, so the texts on its two sides join.
	if token.Control || token.End {
		return t, true
	}
	node, text := cmp.Or(t.node, b.root), t.partial+token.Piece
	for allowed = true; utf8.FullRuneInString(text); {
		c, size := utf8.DecodeRuneInString(text)
		node, text = b.step(node, fold(c)), text[size:]
		allowed = allowed && !node.banned
	}
	return tail{node, text}, allowed || slices.Contains(b.spared, token.Piece)
}

// mask returns the tokens that after allows.
func (b *bans) mask(t tail) Mask {
	mask, ok := b.masks[t]
	if ok {
		return mask
	}
	mask = emptyMask(len(b.vocab.tokens))
	for id := range int32(len(b.vocab.tokens)) {
		if _, allowed := b.after(t, id); allowed {
			mask.add(id)
		}
	}
	if len(b.masks) == maxBanMasks {
		clear(b.masks)
	}
	b.masks[t] = mask
	return mask
}
