package parse

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tacho/tacho/sdk"
)

const fence = "```"

// tryMisplaced tries to read calls that are inside the reasoning, or lack their markers. They count only if they are
// complete and end the reply, so they are held back until then. Otherwise it returns the text that it read.
func (r *reader) tryMisplaced(read func(*reader), stops ...string) (text string) {
	// No grammar has constrained such a call.
	plan := *r.Plan
	plan.constrained, plan.guaranteed, plan.anyExact = false, false, false
	t := &reader{Plan: &plan, trial: true}
	t.text.emit = t.out.text
	var seen strings.Builder
	t.wait = func(struct{}) bool {
		piece := r.next(stops)
		seen.WriteString(piece)
		t.rest, t.ended, t.truncated = t.rest+piece, piece == "", r.rest != "" || r.truncated
		return !t.ended
	}
	read(t)
	turnEnd := r.wrappers
	if r.reply.Reasoning == harmonyReasoning {
		turnEnd = messageEnds
	}
	for t.called && t.accept(turnEnd...) {
		t.space()
	}

	pieces := t.out.take()
	calls := callsIn(pieces)
	if len(calls) == 0 || t.text.written || !t.atEnd() || t.truncated ||
		slices.ContainsFunc(calls, func(c sdk.Call) bool { return !validArguments(c.Arguments, r.tools[c.Name]) }) {
		r.unread(t.rest)
		return seen.String()[:seen.Len()-len(t.rest)]
	}
	r.thoughts.atMarker()
	for _, c := range calls {
		r.beginCall(c.Name)
		r.out.arguments(c.Arguments)
	}
	return ""
}

// markedCalls reads calls for as long as nothing else comes.
func (r *reader) markedCalls() {
	for !r.text.written && r.at(r.openers...) != "" {
		r.calls()
		r.space()
	}
}

// unmarkedCalls reads JSON objects that name tools, which a code fence may surround.
func (r *reader) unmarkedCalls() {
	keys := nameAndArguments
	if f := r.reply.Tools; f != nil && f.object != nil {
		keys = f.object
	}
	fenced := r.accept(fence)
	if fenced {
		r.span(isWordByte)
	}
	for r.space(); r.at("{") != ""; r.space() {
		if !r.object(keys, false) {
			r.writeText("{")
			return
		}
	}
	if fenced && r.called {
		r.expect(fence)
		r.space()
	}
}

func callsIn(pieces []Piece) (calls []sdk.Call) {
	for _, piece := range pieces {
		if piece.Call.Name != "" {
			calls = append(calls, sdk.Call{Name: piece.Call.Name})
		} else if piece.Call.Arguments != "" {
			calls[len(calls)-1].Arguments += piece.Call.Arguments
		}
	}
	return calls
}

var reference = regexp.MustCompile(`"\$(ref|dynamicRef|recursiveRef)":`)

// validArguments reports whether arguments are valid JSON and, for a strict tool, can be shown to meet its schema.
func validArguments(arguments string, tool sdk.Tool) bool {
	if valid := IsArguments(arguments); !valid || !tool.Strict {
		return valid
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(objectSchema(tool)))
	// References can make the work exponential, and the validator has no limit.
	if plain, _ := json.Marshal(document); err != nil || reference.Match(plain) {
		return false
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.AssertFormat()
	if compiler.AddResource("urn:tool", document) != nil {
		return false
	}
	schema, err := compiler.Compile("urn:tool")
	value, _ := jsonschema.UnmarshalJSON(strings.NewReader(arguments))
	return err == nil && schema.Validate(value) == nil
}
