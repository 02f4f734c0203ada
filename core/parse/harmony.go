package parse

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// A reply in harmony, the format of gpt-oss, is a run of messages. Each has a header that names its channel and,
// for a call, its recipient. The prompt ends inside the first header.
const (
	harmonyStart     = "<|start|>"
	harmonyChannel   = "<|channel|>"
	harmonyConstrain = "<|constrain|>"
	harmonyMessage   = "<|message|>"
	harmonyEnd       = "<|end|>"

	nextHeader = harmonyStart + "assistant"
	commentary = harmonyChannel + "commentary"
	analysis   = harmonyChannel + "analysis"
	toFinal    = nextHeader + harmonyChannel + "final" + harmonyMessage
)

var (
	harmonyTools = &ToolFormat{
		name: "harmony", single: true,
		head: marks{" to=" + functions, nameSlot, commentary, " ", "json", harmonyMessage},
	}
	harmonyReasoning = &ReasoningFormat{
		name: "harmony", Open: analysis + harmonyMessage, Close: harmonyEnd,
		efforts: map[string]string{"none": "low", "minimal": "low", "xhigh": "high", "max": "high"},
	}

	messageEnds  = []string{harmonyEnd, "<|call|>", "<|return|>"}
	messageStops = append([]string{harmonyStart, harmonyChannel}, messageEnds...)
	headerMarks  = []string{harmonyEnd, harmonyStart, harmonyChannel, harmonyConstrain, harmonyMessage}
	// addressings are the ways in which a header begins to name a recipient.
	addressings = []string{nextHeader + " to=", commentary + " to=", analysis + " to="}
)

// planChannels has a constrained reply begin in the analysis channel, so that the constraint begins between messages.
func (p *Plan) planChannels() {
	r, f := &p.reply, harmonyReasoning
	p.wanted = slices.Concat(headerMarks, messageEnds)
	end := f.Close
	switch {
	case p.held:
		p.Spelled = headerMarks
	case !p.formatted() || r.Start == InAnswer:
	case r.Format.Kind == sdk.JSONSchema:
		// Left to itself, the model may put more in the header of a JSON answer, so the grammar writes that too.
		p.Constraint, p.Spelled = sdk.Constraint{
			Kind: sdk.GBNF, Source: "root ::= " + quote(toFinal) + " " + answerRule + "\n", Rules: []sdk.SchemaRule{answer(r.Format)},
		}, headerMarks
	default:
		end += toFinal
	}
	if r.Start == Undecided && (r.NoThinking || p.promised || p.formatted()) {
		p.Lead, r.Start = f.Open, InReasoning
	}
	switch {
	case r.Start == InAnswer:
	case r.NoThinking && !r.Continued:
		p.Lead, r.Start = p.Lead+end, Undecided
		if end != f.Close {
			r.Start = InAnswer
		}
	default:
		p.Reasoning = sdk.Reasoning{Open: f.Open, Close: end, Begun: r.Start == InReasoning}
	}
}

func (g *grammar) channels() {
	g.define("header", quote(commentary)+"?", eitherOf([]string{" " + harmonyConstrain + "json", harmonyConstrain + "json", " json"})+"?", quote(harmonyMessage))
	if g.triggered() {
		g.triggers = addressings
		g.define("root", eitherOf(addressings), quote(functions), "tool")
		return
	}
	call, final := nextHeader+commentary+" to="+functions, toFinal
	if g.reply.Start == InAnswer {
		call, final = harmonyEnd+call, ""
	}
	if g.forced() {
		g.define("root", quote(call), "tool")
	} else {
		g.define("root", quote(call), "tool |", quote(final), answerRule)
	}
}

type header struct{ channel, recipient string }

func (r *reader) channels() {
	switch r.reply.Start {
	case InReasoning:
		// Until this mark an engine holds nothing to the format, so no message before it can be the answer.
		if r.think(r.Reasoning.Close); r.Reasoning.Close != harmonyEnd {
			r.text.mark()
			r.verbatim()
		}
	case InAnswer:
		if !r.promised || r.at(harmonyEnd) == "" {
			r.message(header{channel: "final"})
		}
		r.accept(harmonyEnd)
	}
	for !r.atEnd() {
		r.message(r.header())
	}
}

// header reads up to a message's body. Where the model leaves the header unfinished, the rest is the body.
func (r *reader) header() (h header) {
	r.inMarkup = true
	r.record()
	for {
		r.space()
		switch {
		case r.accept(nextHeader, harmonyStart, harmonyConstrain), h != header{} && r.accept("json", "code"):
		case r.accept(harmonyChannel):
			h.channel = r.span(isNameByte)
		case r.accept("to="):
			h.recipient = r.span(isNameByte)
		default:
			text := r.stopRecording()
			// A grammar holds only the calls whose headers trigger it.
			missed := r.promised && !slices.ContainsFunc(addressings, func(s string) bool { return strings.Contains(text, s) })
			if !r.accept(harmonyMessage) || missed {
				h.recipient = ""
			}
			r.text.mark()
			return h
		}
	}
}

func (r *reader) message(h header) {
	name, ours := strings.CutPrefix(h.recipient, functions)
	r.inMarkup = false
	switch {
	case r.reply.Tools != nil && r.callable(name, ours):
		r.beginCall(name)
		r.space()
		r.jsonArguments()
		// A brace too many is a slip. Anything else spoils the arguments, unless a grammar has seen them to be whole.
		if r.expect("}"); r.held {
			r.until(r.text.write, messageStops...)
		} else {
			r.until(r.out.arguments, messageStops...)
		}
	case h.channel == "analysis":
		r.think(harmonyEnd)
		return
	case r.formatted():
		r.verbatim()
	default:
		if h.channel == "final" {
			r.bareAnswer()
		}
		if !r.until(r.text.write, messageStops...) {
			return
		}
	}
	r.text.mark()
	r.accept(messageEnds...)
}
