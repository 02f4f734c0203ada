package grammar

import "strings"

// Forced returns the next token of the closing marker, or of the white space around it, if the thinking has to end.
func (m *Matcher) Forced(p Position) (int32, bool) {
	if ids := m.forced(p); len(ids) > 0 {
		return ids[0], true
	}
	return 0, false
}

func (m *Matcher) forced(p Position) []int32 {
	budget, limited := m.reasoning.Budget.Get()
	if len(p.forced) > 0 || !limited || p.state.stage.phase != thinking || p.thinkingTokens < budget {
		return p.forced
	}
	return m.closeThinking(p)
}

// closeThinking returns the tokens that end the thinking from that position.
func (m *Matcher) closeThinking(p Position) []int32 {
	mark, after, begun := m.reasoning.Close, m.reasoning.AfterClose, len(p.state.stage.held)
	if m.required {
		// Anything beyond the gap would be part of the answer.
		after = after[:min(2, len(after)-len(strings.TrimLeft(after, "\n")))]
	}
	// If the marker has begun, finish it, unless that would spell a control token out as text.
	if id, ok := m.vocab.longest(mark); begun == 0 || ok && m.vocab.tokens[id].Control && len(m.vocab.tokens[id].Piece) > begun {
		return m.vocab.tokenize(m.reasoning.BeforeClose[p.padded:] + mark + after)
	}
	return m.vocab.tokenize(mark[begun:] + after)
}

// spend counts a token against the thinking budget. It does not change the position's state.
func (m *Matcher) spend(p Position, id int32) Position {
	if m.reasoning.Close == "" {
		return p
	}
	forced := m.forced(p)
	if p.forced = nil; len(forced) > 0 && forced[0] == id {
		p.forced = forced[1:]
	}
	if p.state.stage.phase == thinking {
		p.thinkingTokens++
	}
	pad := m.reasoning.BeforeClose
	text := pad[:p.padded] + m.vocab.tokens[id].Piece
	for p.padded = len(pad); !strings.HasSuffix(text, pad[:p.padded]); {
		p.padded--
	}
	return p
}

// tokenize tokenizes a text as a prompt would have it, control tokens included.
func (v *Vocabulary) tokenize(text string) []int32 {
	for at := range len(text) {
		if id, ok := v.longest(text[at:]); ok && v.tokens[id].Control {
			return append(append(v.encode(text[:at]), id), v.tokenize(text[at+len(v.tokens[id].Piece):])...)
		}
	}
	return v.encode(text)
}

// encode uses the model's tokenizer. If that would change the text, as one that adds a space does, it takes the longest
// tokens instead.
func (v *Vocabulary) encode(text string) (ids []int32) {
	if v.Encode != nil && text != "" {
		var spelled strings.Builder
		encoded := v.Encode(text)
		for _, id := range encoded {
			spelled.WriteString(v.tokens[id].Piece)
		}
		if spelled.String() == text {
			return encoded
		}
	}
	for id, ok := v.longest(text); ok; id, ok = v.longest(text) {
		ids, text = append(ids, id), text[len(v.tokens[id].Piece):]
	}
	return ids
}
