package grammar

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// A grammar that names a token matches the token's code: a byte that UTF-8 never has, and then the id. The matcher
// reads each token both as its text and as its code.

const codeStart = 0xFF

func code(id int32) string { return string([]byte{codeStart, byte(id >> 16), byte(id >> 8), byte(id)}) }

// named finds the token that GBNF writes as <[42]>, or as its own spelling.
func (v *Vocabulary) named(name string) (int32, error) {
	if number, ok := strings.CutPrefix(strings.TrimSuffix(name, "]>"), "<["); ok {
		id, err := strconv.ParseUint(number, 10, 24)
		if err != nil || int(id) >= len(v.tokens) {
			return 0, fmt.Errorf("%.40s is not a token id below %d", name, len(v.tokens))
		}
		return int32(id), nil
	}
	if id, ok := v.controls[name]; ok {
		return id, nil
	}
	if id, ok := v.longest(name[:min(len(name), maxMarkerBytes)]); ok && v.tokens[id].Piece == name {
		return id, nil
	}
	return 0, fmt.Errorf("%.40s is not one token of this model", name)
}

// reference matches the named token, or any other.
func (v *Vocabulary) reference(b *expr.Builder, name string, negated bool) (*expr.Expr, error) {
	id, err := v.named(name)
	switch {
	case err != nil:
		return nil, err
	case !negated && v.tokens[id].End:
		return b.Literal(""), nil // An end token is allowed wherever the match is complete.
	case !negated:
		return b.Literal(code(id)), nil
	}
	var all []byte
	for c := range 256 {
		all = append(all, byte(c))
	}
	own, anyByte := code(id), b.AnyOf(string(all))
	var others []*expr.Expr
	for at := 1; at < len(own); at++ {
		differs, left := b.AnyOf(string(all[:own[at]])+string(all[int(own[at])+1:])), len(own)-at-1
		others = append(others, b.Sequence(b.Literal(own[:at]), differs, b.Repeat(anyByte, left, left)))
	}
	return b.Choice(others...), nil
}

// afterNamed is the state after a token in a grammar that names some, given the state after its spelling.
func (m *Matcher) afterNamed(s *state, id int32, spelled *state) *state {
	if !s.free() && m.vocab.tokens[id].spoofs() {
		spelled = m.dead
	}
	coded := m.afterCode(s, id)
	if coded == m.dead {
		return spelled
	}
	// A token that the grammar matches by name belongs to the constrained text, even if it would open the thinking.
	if spelled = spelled.answering(); spelled == m.dead || spelled.stage.phase != constrained {
		return coded
	}
	return m.union([]*state{spelled, coded})
}

func (m *Matcher) afterCode(s *state, id int32) *state {
	t := m.vocab.tokens[id]
	if s.stage.phase == gap && !strings.HasPrefix(t.Piece, "\n") {
		s = s.stage.otherwise
	}
	if s = s.answering(); t.End || t.Piece == "" || s.stage.phase != constrained {
		return m.dead
	}
	return m.feed(s, code(id))
}

// addNamed completes a mask with the tokens that are allowed by name.
func (m *Matcher) addNamed(s *state, mask Mask) {
	if language := s.stage.otherwise; language == nil && !s.first.Has(codeStart) || language != nil && !language.first.Has(codeStart) {
		return
	}
	for id := range int32(len(m.vocab.tokens)) {
		if !mask.has(id) && m.afterCode(s, id) != m.dead {
			mask.add(id)
		}
	}
}

// spoofs reports that the token's bytes could pass for the start of a code.
func (t Token) spoofs() bool { return strings.IndexByte(t.Piece, codeStart) >= 0 }
