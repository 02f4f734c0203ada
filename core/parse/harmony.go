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
		head: markers{" to=" + functionsPrefix, namePlaceholder, commentary, " ", "json", harmonyMessage},
	}
	harmonyReasoning = &ReasoningFormat{
		name: "harmony", Open: analysis + harmonyMessage, Close: harmonyEnd,
		efforts: map[string]string{"none": "low", "minimal": "low", "xhigh": "high", "max": "high"},
	}

	messageEnds   = []string{harmonyEnd, "<|call|>", "<|return|>"}
	messageStops  = append([]string{harmonyStart, harmonyChannel}, messageEnds...)
	headerMarkers = []string{harmonyEnd, harmonyStart, harmonyChannel, harmonyConstrain, harmonyMessage}
	// recipientPrefixes are the ways in which a header begins to name a recipient.
	recipientPrefixes = []string{nextHeader + " to=", commentary + " to=", analysis + " to="}
)

// planChannels is planReasoning for harmony. It starts a constrained reply in the analysis channel, so that the
// constraint takes effect between two messages.
func (p *Plan) planChannels() {
	r, f := &p.reply, harmonyReasoning
	p.wanted = slices.Concat(headerMarkers, messageEnds)
	end := f.Close
	switch {
	case p.constrained:
		p.Markers = headerMarkers
	case !p.formatted() || r.Start == InAnswer:
	case r.Format.Kind == sdk.JSONSchema:
		// Left to itself, the model may put more in the header of a JSON answer, so the grammar writes that too.
		p.Constraint, p.Markers = sdk.Constraint{
			Kind: sdk.GBNF, Source: "root ::= " + quote(toFinal) + " " + answerRule + "\n", Rules: []sdk.SchemaRule{answer(r.Format)},
		}, headerMarkers
	default:
		end += toFinal
	}
	if r.Start == Undecided && (r.NoThinking || p.guaranteed || p.formatted()) {
		p.PromptSuffix, r.Start = f.Open, InReasoning
	}
	switch {
	case r.Start == InAnswer:
	case r.NoThinking && !r.Continued:
		p.PromptSuffix, r.Start = p.PromptSuffix+end, Undecided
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
		g.triggers = recipientPrefixes
		g.define("root", eitherOf(recipientPrefixes), quote(functionsPrefix), "tool")
		return
	}
	call, final := nextHeader+commentary+" to="+functionsPrefix, toFinal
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
		// The engine applies the response format only after this marker, so no message before it can be the answer.
		if r.think(r.Reasoning.Close); r.Reasoning.Close != harmonyEnd {
			r.text.atMarker()
			r.verbatim()
		}
	case InAnswer:
		if !r.guaranteed || r.at(harmonyEnd) == "" {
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
			// The grammar constrains only the calls whose headers trigger it, so any other is not taken for a call.
			missed := r.guaranteed && !slices.ContainsFunc(recipientPrefixes, func(s string) bool { return strings.Contains(text, s) })
			if !r.accept(harmonyMessage) || missed {
				h.recipient = ""
			}
			r.text.atMarker()
			return h
		}
	}
}

func (r *reader) message(h header) {
	name, ours := strings.CutPrefix(h.recipient, functionsPrefix)
	r.inMarkup = false
	switch {
	case r.reply.Tools != nil && r.callable(name, ours):
		r.beginCall(name)
		r.space()
		r.jsonArguments()
		// One brace too many is dropped. Any other text makes the arguments invalid, unless the grammar has already
		// checked them.
		if r.expect("}"); r.constrained {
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
			r.unmarkedAnswer()
		}
		if !r.until(r.text.write, messageStops...) {
			return
		}
	}
	r.text.atMarker()
	r.accept(messageEnds...)
}
