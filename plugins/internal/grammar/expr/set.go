package expr

import "unique"

// Set is a list whose members may come in any order, each once. A grammar would need a rule for every subset, so a
// set is an automaton of [Pick] states, which a matcher walks with a record of the members that it has taken.
type Set struct {
	Members []Member
	// Min is the fewest distinct members, and Max the most in all.
	Min, Max int

	// start is the first state, and required is possible if every required member is.
	start, required *Expr
}

// Member is a member of a [Set]. It can be taken only if some text matches its Value.
type Member struct {
	Value             *Expr
	Required, Repeats bool
}

// Step leads on from a [Pick] state.
type Step struct {
	// Next is nil for a step that ends the set, which must then be complete.
	Next *Expr
	// From and To, unless they are equal, are a range of members of which one must be free to take.
	From, To int
	// Takes says that the step takes the member From.
	Takes bool
}

// Steps holds the step for each part of a [Pick] state.
type Steps struct {
	Set  *Set
	List []Step
}

// Taken has a bit for each member of a set that has been matched. The zero value has none.
type Taken struct{ bits unique.Handle[string] }

// Pick returns a new state of a set. The first is where the set starts.
func (b *Builder) Pick(s *Set) *Expr {
	e := b.add(Expr{Kind: Pick, Steps: &Steps{Set: s}})
	if s.start == nil {
		var required []*Expr
		for _, m := range s.Members {
			if m.Required {
				required = append(required, m.Value)
			}
		}
		if s.Max != Unbounded && s.Max < max(len(required), s.Min) {
			required = append(required, b.Choice())
		}
		b.Spend(min(s.Min, 1) * len(s.Members) * len(s.Members) / 64)
		s.start, s.required = e, b.Sequence(required...)
	}
	return e
}

// Link adds a step to a [Pick] state. What it reads must not match the empty text.
func (e *Expr) Link(reads *Expr, step Step) {
	e.Parts, e.Steps.List = append(e.Parts, reads), append(e.Steps.List, step)
}

// needs returns the expressions that decide whether the set is possible.
func (s *Set) needs() []*Expr {
	needs := []*Expr{s.required}
	for i := 0; s.Min > 0 && i < len(s.Members); i++ {
		needs = append(needs, s.Members[i].Value)
	}
	return needs
}

func (s *Set) possible() bool {
	short := s.Min
	for i := 0; short > 0 && i < len(s.Members); i++ {
		if s.Members[i].Value.Possible {
			short--
		}
	}
	return short == 0 && s.required.Possible
}

// Progress is how far a set has come.
type Progress struct {
	set   *Set
	taken Taken
	bits  string
	// count includes repeats. missing counts the required members that are yet to come.
	count, distinct, missing int
}

// Progress takes the count and the members that [Progress.After] last returned, or their zero values.
func (s *Set) Progress(count int, taken Taken) Progress {
	p := Progress{set: s, taken: taken, count: count}
	if taken != (Taken{}) {
		p.bits = taken.bits.Value()
	}
	for i, m := range s.Members {
		if p.has(i) {
			p.distinct++
		} else if m.Required {
			p.missing++
		}
	}
	return p
}

func (p *Progress) has(i int) bool { return i/8 < len(p.bits) && p.bits[i/8]>>(i%8)&1 != 0 }

// Allows reports whether the set can be completed after a step.
func (p *Progress) Allows(step Step) bool {
	if step.Next == nil {
		return p.missing == 0 && p.distinct >= p.set.Min
	}
	for i := step.From; i < step.To; i++ {
		if p.free(i) {
			return true
		}
	}
	return step.From == step.To
}

// Needs reports whether a step leads to a required member that is yet to come.
func (p *Progress) Needs(step Step) bool {
	for i := step.From; i < step.To; i++ {
		if p.set.Members[i].Required && !p.has(i) {
			return true
		}
	}
	return false
}

func (p *Progress) free(i int) bool {
	m, missing, short := p.set.Members[i], p.missing, p.set.Min-p.distinct
	switch {
	case !m.Value.Possible || p.has(i) && !m.Repeats:
		return false
	case p.has(i):
	case m.Required:
		missing, short = missing-1, short-1
	default:
		short--
	}
	return p.set.Max == Unbounded || p.count+1+max(missing, short) <= p.set.Max
}

// After returns the count and the members after a step. The count stays 0 where no maximum needs it.
func (p *Progress) After(step Step) (int, Taken) {
	if !step.Takes {
		return p.count, p.taken
	}
	bits := make([]byte, len(p.set.Members)/8+1)
	copy(bits, p.bits)
	bits[step.From/8] |= 1 << (step.From % 8)
	taken := Taken{unique.Make(string(bits))}
	if p.set.Max == Unbounded {
		return 0, taken
	}
	return p.count + 1, taken
}
