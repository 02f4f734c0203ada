package parse

import (
	"iter"
	"runtime"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Piece is the next part of a reply. Exactly one of its fields is set.
type Piece struct {
	Reasoning, Text string
	Call            sdk.CallDelta
}

// Parser reads one reply. Its pieces add up to the same result however the reply is split into chunks. The zero value
// treats everything as text.
type Parser struct {
	reader *reader
	read   func()
	resume func() (struct{}, bool)
}

// NewRepairer returns a parser that repairs the malformed JSON in one call's arguments. It is for engines that find the
// calls themselves.
func NewRepairer() *Parser {
	r := &reader{Plan: &Plan{}}
	return &Parser{reader: r, read: func() {
		r.space()
		r.jsonArguments()
		// One brace too many is dropped. Any other text makes the arguments invalid.
		r.expect("}")
		r.space()
		r.until(r.out.arguments)
	}}
}

// Wants reports whether a control token is part of a marker, and so must be fed as text. The caller drops any other.
func (p *Parser) Wants(control string) bool {
	return p.reader != nil && slices.ContainsFunc(p.reader.wanted, func(marker string) bool { return strings.Contains(marker, control) })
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
	p.reader.ended, p.reader.truncated = true, cut
	return p.run()
}

// Thinking reports that what has been fed ends inside the reasoning.
func (p *Parser) Thinking() bool { return p.reader != nil && p.reader.thinking }

// run resumes the reader until it needs more input. The reader is a coroutine, so each format is read by plain
// sequential code that never sees where the chunks were split.
func (p *Parser) run() []Piece {
	r, read := p.reader, p.read
	if p.resume == nil {
		var stop func()
		p.resume, stop = iter.Pull(func(wait func(struct{}) bool) {
			r.wait = wait
			read()
		})
		// End is never called for a cancelled reply, so the coroutine is stopped when the parser is collected.
		runtime.AddCleanup(p, func(stop func()) { stop() }, stop)
	}
	p.resume()
	runtime.KeepAlive(p)
	return r.out.take()
}
