// Package parse takes a model's reply apart as it arrives, into reasoning, text and tool calls.
// It is not public API.
package parse

import "github.com/tacho/tacho/sdk"

// ToolFormats and ReasoningFormats are the names that an operator may choose.
var ToolFormats, ReasoningFormats = []string{"none"}, []string{"none"}

// Piece is more of a reply, with exactly one field set.
type Piece struct {
	Reasoning, Text string
	Call            sdk.CallDelta
}

// Parser reads one reply. However the reply is cut, its pieces add up to the same.
type Parser struct{}

// Wants reports that a control token is to be fed as its spelling. Any other is dropped.
func (p *Parser) Wants(_ string) bool { return false }

// Feed takes more of the reply, and returns what is now certain.
func (p *Parser) Feed(text string) []Piece {
	if text == "" {
		return nil
	}
	return []Piece{{Text: text}}
}

// End returns what was held back.
func (p *Parser) End() []Piece { return nil }

// Thinking reports that what has been fed ends inside the reasoning.
func (p *Parser) Thinking() bool { return false }
