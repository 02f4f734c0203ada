// Package parse knows how models write reasoning and tool calls. It takes a reply apart as it arrives, and
// writes the grammar that holds a reply to the same format. It is not public API.
package parse

import (
	"iter"
	"runtime"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Piece is more of a reply, with exactly one field set.
type Piece struct {
	Reasoning, Text string
	Call            sdk.CallDelta
}

// Parser reads one reply. However the reply is cut, its pieces add up to the same.
// The zero value takes everything for text.
type Parser struct {
	reader *reader
	read   func()
	resume func() (struct{}, bool)
}

// NewMender returns a parser for the arguments of one call, which an engine has found itself. It mends their slips.
func NewMender() *Parser {
	r := &reader{Plan: &Plan{}}
	return &Parser{reader: r, read: func() {
		r.space()
		r.jsonArguments()
		// A brace too many is a slip. Anything else spoils the arguments.
		r.expect("}")
		r.space()
		r.until(r.out.arguments)
	}}
}

// Wants reports that a control token is to be fed as its spelling. Any other is dropped.
func (p *Parser) Wants(control string) bool {
	return p.reader != nil && slices.ContainsFunc(p.reader.wanted, func(mark string) bool { return strings.Contains(mark, control) })
}

// Feed takes more of the reply, and returns what is now certain.
func (p *Parser) Feed(text string) []Piece {
	switch {
	case text == "":
		return nil
	case p.reader == nil:
		return []Piece{{Text: text}}
	}
	p.reader.rest += text
	return p.run()
}

// End returns what was held back. cut says that a limit or a stop string ended the reply, and not the model.
func (p *Parser) End(cut bool) []Piece {
	if p.reader == nil {
		return nil
	}
	p.reader.ended, p.reader.cut = true, cut
	return p.run()
}

// Thinking reports that what has been fed ends inside the reasoning.
func (p *Parser) Thinking() bool { return p.reader != nil && p.reader.thinking }

// run lets the reader go on until it needs more. The reader is a coroutine, so each format is read by plain
// sequential code that never sees where the reply was cut.
func (p *Parser) run() []Piece {
	r, read := p.reader, p.read
	if p.resume == nil {
		var stop func()
		p.resume, stop = iter.Pull(func(wait func(struct{}) bool) {
			r.wait = wait
			read()
		})
		// A cancelled reply never gets its End.
		runtime.AddCleanup(p, func(stop func()) { stop() }, stop)
	}
	p.resume()
	runtime.KeepAlive(p)
	return r.out.take()
}
