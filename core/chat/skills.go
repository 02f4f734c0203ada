package chat

// Skills lists what a model supports, as far as its template shows.
type Skills struct {
	// Tools says that the template prints tools or calls, and that a parser reads its calls.
	Tools bool
	// TaughtTools says that the template prints neither, so that the prompt describes a generic format.
	TaughtTools bool
	Reasoning   bool
}

// Skills returns what the model supports with the formats in force.
func (t *Template) Skills() Skills {
	parsed, known := t.formats.Tools != nil, t.caps.printsTools || t.caps.printsCalls
	return Skills{Tools: parsed && known, TaughtTools: parsed && !known, Reasoning: t.formats.Reasoning != nil}
}
