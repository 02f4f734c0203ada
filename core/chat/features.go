package chat

// Features lists what a model supports, as far as its template shows.
type Features struct {
	// Tools says that the template prints tools or calls, and that a parser reads its calls.
	Tools bool
	// GenericTools says that the template prints neither, so that the prompt describes a generic format.
	GenericTools bool
	Reasoning    bool
}

// Features returns what the model supports with the formats in force.
func (t *Template) Features() Features {
	parsed, known := t.formats.Tools != nil, t.caps.printsTools || t.caps.printsCalls
	return Features{Tools: parsed && known, GenericTools: parsed && !known, Reasoning: t.formats.Reasoning != nil}
}
