package parse

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Start is where the prompt leaves a reply.
type Start int

// The starts.
const (
	// Undecided leaves it to the model whether to think.
	Undecided Start = iota
	InReasoning
	InAnswer
)

// StartAfter returns where a prompt leaves the reply.
func (f *ReasoningFormat) StartAfter(prompt string) Start {
	switch prompt = strings.TrimRight(prompt, blanks); {
	case f == nil, strings.HasSuffix(prompt, f.closed()), strings.HasSuffix(prompt, toFinal):
		return InAnswer
	case strings.HasSuffix(prompt, f.Open):
		return InReasoning
	}
	return Undecided
}

// closed is the end of a prompt that has closed the reasoning.
func (f *ReasoningFormat) closed() string {
	if f.endsTurns {
		return f.Open + f.Close
	}
	return f.Close
}

// Rewind returns a prompt without the marks of reasoning at its end.
func (f *ReasoningFormat) Rewind(prompt string) string {
	for _, mark := range []string{f.closed(), f.Open} {
		if before, found := strings.CutSuffix(strings.TrimRight(prompt, blanks), mark); found {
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
	// NoThinking ends the reasoning before it begins, whatever the template made of the wish.
	NoThinking bool
	// CallConstraints is the engine's ability of that name. With it, every call is held to a grammar.
	CallConstraints bool

	Offered []sdk.Tool
	Choice  sdk.ToolChoice
	// Format is what the answer's text must be.
	Format sdk.Constraint
}

// Plan is how to get a [Reply] from an engine, and how to read it.
type Plan struct {
	// Lead is markup to end the prompt with.
	Lead string
	// Constraint lacks its Controls, which are the control tokens in Spelled.
	Constraint sdk.Constraint
	Spelled    []string
	Reasoning  sdk.Reasoning

	// wanted are all the marks that the parser looks for.
	wanted []string
	// reply has no tool format if it can hold no call.
	reply Reply
	tools map[string]sdk.Tool
	// openers are the strings with which the entries begin.
	entries []entry
	openers []string
	// wrappers are the marks that are dropped from the answer.
	wrappers []string
	notation notation
	// afterValue and afterCall are the format's, if its arguments are tags.
	afterValue, afterCall []string
	// held says that a grammar governs the calls. promised says that the request needs it to, so that the parser
	// must read just as the grammar writes.
	held, promised bool
	// anyExact says that the request asks for [Plan.exact] calls of some tool.
	anyExact bool
	// loose says that the schemas are too large for the grammar, which then follows only the strict ones.
	loose bool
}

// Plan returns an [*sdk.Error] if the request cannot be enforced.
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
		p.entries, p.notation = f.entries(), notation{f.quote, f.closers()}
		if p.wrappers = append(p.wrappers, f.lead.solid()...); f.tags != nil {
			p.afterValue, p.afterCall = f.afterValue(), f.afterCall()
		}
	}
	if err := p.constrain(); err != nil {
		return nil, err
	}
	p.planReasoning()
	if f := r.Tools; f != nil {
		p.wanted = append(p.wanted, f.stretches()...)
	}
	p.wanted = append(p.wanted, p.wrappers...)
	if !p.promised || p.openers == nil {
		p.openers = nil
		for _, e := range p.entries {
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
		p.Lead, r.Start = f.beforeClose+f.Close+f.afterClose, InAnswer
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
	r.thoughts = prose{emit: r.out.reasoning, afterMark: !p.reply.Continued}
	return &Parser{reader: r, read: r.read}
}

// forced reports that the answer is made of calls.
func (p *Plan) forced() bool { return p.reply.Choice.Mode == sdk.ToolsRequired }

// formatted reports that the answer's text is held to a format, and so has no marks in it.
func (p *Plan) formatted() bool { return p.reply.Format.Kind != sdk.Unconstrained && !p.forced() }

// exact reports that a grammar holds this tool's arguments to its schema.
func (p *Plan) exact(tool sdk.Tool) bool { return tool.Strict || p.forced() && !p.loose }

// exactValue is exact for one tagged value. Where a string is one of several types, only quotes could tell it from
// the others. Models write none, so only a strict tool asks for them.
func (p *Plan) exactValue(tool sdk.Tool, allowed types) bool {
	return tool.Strict || p.exact(tool) && (allowed.bare() || allowed&stringType == 0)
}

// followsSchema reports that a tool's arguments are held to its schema. Without slips, that could change their meaning.
func (p *Plan) followsSchema(tool sdk.Tool) bool {
	return p.exact(tool) || p.reply.CallConstraints && !p.loose
}
