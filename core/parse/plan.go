package parse

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Start says which part of a reply the model begins in, given how the prompt ends.
type Start int

// The starts.
const (
	// Undecided leaves it to the model whether to think.
	Undecided Start = iota
	InReasoning
	InAnswer
)

// StartAfter returns the Start of a reply to that prompt.
func (f *ReasoningFormat) StartAfter(prompt string) Start {
	switch prompt = strings.TrimRight(prompt, blanks); {
	case f == nil, strings.HasSuffix(prompt, f.closed()), strings.HasSuffix(prompt, toFinal):
		return InAnswer
	case strings.HasSuffix(prompt, f.Open):
		return InReasoning
	}
	return Undecided
}

// closed returns the text with which a prompt ends if it has closed the reasoning.
func (f *ReasoningFormat) closed() string {
	if f.endsTurns {
		return f.Open + f.Close
	}
	return f.Close
}

// Rewind returns a prompt without the reasoning markers at its end.
func (f *ReasoningFormat) Rewind(prompt string) string {
	for _, marker := range []string{f.closed(), f.Open} {
		if before, found := strings.CutSuffix(strings.TrimRight(prompt, blanks), marker); found {
			prompt = before
		}
	}
	return prompt
}

// Reply describes the reply that a request asks for.
type Reply struct {
	Formats
	Start Start
	// Continued says that the prompt ends in the middle of the client's own text.
	Continued bool
	// NoThinking closes the reasoning before it begins, even if the template ignored the request not to think.
	NoThinking bool
	// CallConstraints is the engine's ability of that name. With it, a grammar constrains every call.
	CallConstraints bool

	Offered []sdk.Tool
	Choice  sdk.ToolChoice
	// Format is what the answer's text must be.
	Format sdk.Constraint
}

// Plan is how to get a [Reply] from an engine, and how to read it.
type Plan struct {
	// PromptSuffix is markup to append to the prompt.
	PromptSuffix string
	// Constraint has no Controls yet. The caller sets them to the control tokens that occur in Markers.
	Constraint sdk.Constraint
	Markers    []string
	Reasoning  sdk.Reasoning

	// wanted are all the markers that the parser looks for.
	wanted []string
	// reply has a nil tool format if no call is allowed.
	reply Reply
	tools map[string]sdk.Tool
	// openers are the strings with which the openings begin.
	openings []opening
	openers  []string
	// wrappers are the markers that are dropped from the answer.
	wrappers []string
	notation notation
	// afterValue and afterCall are the format's, if its arguments are tags.
	afterValue, afterCall []string
	// constrained says that a grammar governs the calls. guaranteed says that the request depends on it, so the parser
	// must accept exactly the calls that the grammar constrains.
	constrained, guaranteed bool
	// anyExact says that the request asks for [Plan.exact] calls of some tool.
	anyExact bool
	// loose says that the schemas are too large for the grammar, which then enforces only those of strict tools.
	loose bool
}

// Plan works out the constraint and the parser for a reply. It returns an [*sdk.Error] if the request cannot be
// enforced.
func (r Reply) Plan() (*Plan, error) {
	if len(r.Offered) == 0 || r.Choice.Mode == sdk.ToolsNone {
		r.Tools, r.Offered, r.Choice = nil, nil, sdk.ToolChoice{}
	}
	p := &Plan{reply: r, Constraint: r.Format, tools: map[string]sdk.Tool{}}
	for _, tool := range r.Offered {
		p.tools[tool.Name] = tool
	}
	p.wrappers = slices.Clone(r.wrappers)
	if f := r.Tools; f != nil {
		p.openings, p.notation = f.openings(), notation{f.quote, f.closers()}
		if p.wrappers = append(p.wrappers, f.preamble.nonBlank()...); f.tags != nil {
			p.afterValue, p.afterCall = f.afterValue(), f.afterCall()
		}
	}
	if err := p.constrain(); err != nil {
		return nil, err
	}
	p.planReasoning()
	if f := r.Tools; f != nil {
		p.wanted = append(p.wanted, f.markerRuns()...)
	}
	p.wanted = append(p.wanted, p.wrappers...)
	if !p.guaranteed || p.openers == nil {
		p.openers = nil
		for _, e := range p.openings {
			p.openers = append(p.openers, e.opener())
		}
	}
	return p, nil
}

func (p *Plan) planReasoning() {
	r, f := &p.reply, p.reply.Reasoning
	switch {
	case f == nil:
		r.Start = InAnswer
		return
	case f == harmonyReasoning:
		p.planChannels()
		return
	case r.NoThinking && r.Start == InReasoning && !r.Continued:
		p.PromptSuffix, r.Start = f.beforeClose+f.Close+f.afterClose, InAnswer
	case r.Start != InAnswer:
		p.Reasoning = sdk.Reasoning{
			Open: f.Open, Close: f.Close, Begun: r.Start == InReasoning, BeforeClose: f.beforeClose, AfterClose: f.afterClose,
		}
		p.wanted = []string{f.Open, f.Close}
	}
	p.wrappers = append(p.wrappers, f.wrappers...)
}

// NewParser returns a parser for one reply.
func (p *Plan) NewParser() *Parser {
	if len(p.wanted)+len(p.tools) == 0 {
		return &Parser{}
	}
	r := &reader{Plan: p, thinking: p.reply.Start == InReasoning}
	r.text.emit = r.out.text
	r.thoughts = prose{emit: r.out.reasoning, afterMarker: !p.reply.Continued}
	return &Parser{reader: r, read: r.read}
}

// forced reports whether the answer must consist of calls.
func (p *Plan) forced() bool { return p.reply.Choice.Mode == sdk.ToolsRequired }

// formatted reports whether the answer's text must follow a response format, and so has no markers in it.
func (p *Plan) formatted() bool { return p.reply.Format.Kind != sdk.Unconstrained && !p.forced() }

// exact reports whether the request guarantees that this tool's arguments meet its schema.
func (p *Plan) exact(tool sdk.Tool) bool { return tool.Strict || p.forced() && !p.loose }

// exactValue is exact for one tagged value. If the value may be a string or another type, only quotes could tell which.
// Models do not write them, so only a strict tool requires them.
func (p *Plan) exactValue(tool sdk.Tool, allowed types) bool {
	return tool.Strict || p.exact(tool) && (allowed.unquoted() || allowed&stringType == 0)
}

// followsSchema reports whether the grammar follows a tool's schema. Unless the request asks for that, it is done only
// on an engine whose grammars allow malformed JSON, since refusing that could change what the model meant.
func (p *Plan) followsSchema(tool sdk.Tool) bool {
	return p.exact(tool) || p.reply.CallConstraints && !p.loose
}
