package grammar

import (
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// phase is a part of a reply.
type phase uint8

const (
	constrained phase = iota
	// opening is the start of a reply that may yet turn out to think.
	opening
	thinking
	// gap follows the thinking. Its first two line breaks are never part of the constrained text, so the parser knows
	// what to drop.
	gap
	// waiting is free text, until a trigger if there are any.
	waiting
	// closing follows a complete match of a constraint that repeats. A byte that does not extend the match is free
	// text.
	closing
)

// stage is the state of a reply outside the constrained text.
type stage struct {
	phase phase
	// held is the prefix of a marker that the text ends with.
	held string
	// otherwise, while opening or in the gap, is the state if the constrained text has begun instead. While closing, it
	// is the state if the match continues.
	otherwise *state
}

func (m *Matcher) at(st stage) *state {
	s, ok := m.stages[st]
	if !ok {
		s = m.add(state{stage: st, first: expr.AllBytes})
		if s.complete = !m.required; st.otherwise != nil {
			s.complete = st.otherwise.complete
		}
		m.stages[st] = s
	}
	return s
}

// free reports whether any token may be tried.
func (s *state) free() bool {
	if s.stage.otherwise != nil && s.stage.phase != closing {
		return s.stage.otherwise.free()
	}
	return s.stage.phase != constrained
}

func (m *Matcher) start() *state {
	switch {
	case m.reasoning.Close != "" && m.reasoning.Begun:
		return m.at(stage{phase: thinking})
	case m.reasoning.Close != "" && m.reasoning.Open != "":
		return m.at(stage{phase: opening, otherwise: m.answer()})
	}
	return m.answer()
}

func (m *Matcher) answer() *state {
	if m.required {
		return m.push(m.root, 0, m.done)
	}
	return m.at(stage{phase: waiting})
}

func (m *Matcher) stepStage(st stage, c byte) *state {
	text := st.held + string([]byte{c})
	m.fuel -= len(text)
	switch st.phase {
	case opening:
		return m.opened(text, m.step(st.otherwise, c))
	case thinking:
		held, found := m.closer.search(text)
		if found {
			return m.at(stage{phase: gap, otherwise: m.answer()})
		}
		return m.at(stage{phase: thinking, held: held})
	case gap:
		switch text {
		case "\n":
			return m.at(stage{phase: gap, held: text, otherwise: st.otherwise})
		case "\n\n":
			return st.otherwise
		}
		return m.step(st.otherwise, c)
	case closing:
		if next := m.step(st.otherwise, c); next != m.dead {
			return next
		}
	}
	held, found := m.triggers.search(text)
	if found {
		return m.feed(m.push(m.root, 0, m.done), held)
	}
	return m.at(stage{phase: waiting, held: held})
}

// released lets free text follow a complete match, if the constraint repeats.
func (m *Matcher) released(s *state) *state {
	if !m.repeats || !s.complete {
		return s
	}
	return m.at(stage{phase: closing, otherwise: s})
}

// opened is the state of a reply that begins with the text, after any white space.
func (m *Matcher) opened(text string, otherwise *state) *state {
	switch {
	case text == m.reasoning.Open:
		return m.at(stage{phase: thinking})
	case strings.HasPrefix(m.reasoning.Open, text):
		return m.at(stage{phase: opening, held: text, otherwise: otherwise})
	case strings.Trim(text, space) == "" && otherwise != m.dead:
		return m.at(stage{phase: opening, otherwise: otherwise})
	}
	return otherwise
}

// markers maps each prefix of some markers to whether it is a whole marker.
type markers map[string]bool

func newMarkers(texts ...string) markers {
	ms := markers{}
	for _, text := range texts {
		for n := 1; n <= len(text); n++ {
			ms[text[:n]] = ms[text[:n]] || n == len(text)
		}
	}
	return ms
}

// search returns the longest marker that the text ends with, or else the longest prefix of one.
func (ms markers) search(text string) (held string, found bool) {
	for ; text != ""; text = text[1:] {
		whole, begun := ms[text]
		if whole {
			return text, true
		}
		if begun && held == "" {
			held = text
		}
	}
	return held, false
}
