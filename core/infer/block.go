package infer

import (
	"strings"

	"github.com/tacho/tacho/core/parse"
)

// Kind says whether a [Block] is text, reasoning or a tool call.
type Kind int

// The kinds of block.
const (
	TextBlock Kind = iota
	ReasoningBlock
	CallBlock
)

// Block is a part of a reply that is all of one kind: text, reasoning, or one tool call.
type Block struct {
	Kind Kind
	// Text holds whole characters. In a call it is the arguments.
	Text string
	// CallID and Name are those of a call.
	CallID, Name string
	Tokens       []Token
}

// Broken reports that the block is a call whose arguments are not a complete JSON object.
func (b Block) Broken() bool { return b.Kind == CallBlock && !parse.IsArguments(b.Text) }

// Join returns the text of all the choice's blocks of one kind.
func (c Choice) Join(kind Kind) string {
	var text strings.Builder
	for _, b := range c.Blocks {
		if b.Kind == kind {
			text.WriteString(b.Text)
		}
	}
	return text.String()
}

// Tokens returns all the choice's tokens.
func (c Choice) Tokens() (tokens []Token) {
	for _, b := range c.Blocks {
		tokens = append(tokens, b.Tokens...)
	}
	return tokens
}
