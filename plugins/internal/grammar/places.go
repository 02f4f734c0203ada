package grammar

import "github.com/tacho/tacho/sdk"

// placer finds which bytes of a reply are inside the constrained text, where stop strings must not match.
type placer struct {
	// undecided is the end of the text that may yet turn out to be constrained.
	undecided []byte
	// places has an entry for each byte of the latest token, after those for the bytes that were undecided before it.
	places []sdk.Place
}

// place consumes a token that is allowed in that state.
func (p *placer) place(m *Matcher, s *state, spelling string) {
	p.places = p.places[:0]
	for i := range len(spelling) {
		before := s.answering()
		s, p.undecided = m.step(s, spelling[i]), append(p.undecided, spelling[i])
		switch after := s.answering(); {
		case after.stage.phase == waiting:
			p.decide(sdk.Outside, len(after.stage.held))
		case s.stage.phase == thinking || s.stage.phase == gap || before.stage.phase == gap && after == before.stage.otherwise:
			p.decide(sdk.Outside, 0)
		case s.stage.phase == opening:
		case before.stage.phase == waiting:
			trigger, _ := m.triggers.search(string(p.undecided))
			p.decide(sdk.Outside, len(trigger))
			p.decide(sdk.Inside, 0)
		default:
			p.decide(sdk.Inside, 0)
		}
	}
	for range p.undecided {
		p.places = append(p.places, sdk.Undecided)
	}
}

// decide gives that place to the undecided bytes, except for that many at the end.
func (p *placer) decide(place sdk.Place, left int) {
	for ; len(p.undecided) > left; p.undecided = p.undecided[1:] {
		p.places = append(p.places, place)
	}
}

// answering is the state of a reply that turns out not to think.
func (s *state) answering() *state {
	if s.stage.phase == opening {
		return s.stage.otherwise
	}
	return s
}
