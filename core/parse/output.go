package parse

import (
	"strings"

	"github.com/tacho/tacho/sdk"
)

type field int

const (
	textField field = iota
	reasoningField
	argumentsField
)

// output gathers pieces, joining neighbours of one kind.
type output struct {
	pieces []Piece
	field  field
	latest []byte
}

func (o *output) write(f field, s string) {
	if f != o.field {
		o.flush()
	}
	o.field, o.latest = f, append(o.latest, s...)
}

func (o *output) text(s string)      { o.write(textField, s) }
func (o *output) reasoning(s string) { o.write(reasoningField, s) }
func (o *output) arguments(s string) { o.write(argumentsField, s) }

func (o *output) call(name string) {
	o.flush()
	o.pieces = append(o.pieces, Piece{Call: sdk.CallDelta{Name: name}})
}

func (o *output) flush() {
	if len(o.latest) == 0 {
		return
	}
	var piece Piece
	switch s := string(o.latest); o.field {
	case textField:
		piece.Text = s
	case reasoningField:
		piece.Reasoning = s
	case argumentsField:
		piece.Call.Arguments = s
	}
	o.pieces, o.latest = append(o.pieces, piece), o.latest[:0]
}

func (o *output) take() []Piece {
	o.flush()
	pieces := o.pieces
	o.pieces = nil
	return pieces
}

// prose emits text or reasoning without the white space around markers, which the template adds again when the reply is
// sent back.
type prose struct {
	emit func(string)
	// space is held until it is known that no marker follows.
	space                []byte
	afterMarker, written bool
}

func (p *prose) write(s string) {
	if p.afterMarker {
		s = strings.TrimLeft(s, blanks)
	}
	words := strings.TrimRight(s, blanks)
	if words != "" {
		if p.afterMarker && p.written {
			p.emit("\n\n")
		}
		p.end()
		p.emit(words)
		p.afterMarker, p.written = false, true
	}
	p.space = append(p.space, s[len(words):]...)
}

func (p *prose) atMarker() { p.space, p.afterMarker = p.space[:0], true }

func (p *prose) end() {
	if len(p.space) > 0 {
		p.emit(string(p.space))
		p.space = p.space[:0]
	}
}
