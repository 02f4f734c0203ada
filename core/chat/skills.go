package chat

// Skills is what a template shows of its model's training.
type Skills struct {
	// Tools says that the template has a place for tools, and that its calls are read.
	Tools bool
	// TaughtTools says that it has none, so that the prompt must teach the model a format.
	TaughtTools bool
	Reasoning   bool
}

// Skills holds for the formats in force.
func (t *Template) Skills() Skills {
	parsed, known := t.formats.Tools != nil, t.habits.printsTools || t.habits.printsCalls
	return Skills{Tools: parsed && known, TaughtTools: parsed && !known, Reasoning: t.formats.Reasoning != nil}
}
