package parse

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Template is a chat template, as [Derive] tries it. Its functions return what it prints after the user's text,
// or nothing if it fails.
type Template struct {
	Source string
	// Offer is a whole prompt with tools in it, or empty if the template prints none.
	Offer string
	// Prompt renders the start of the assistant's turn.
	Prompt func(thinking bool) string
	// Reply renders a chat that ends with this message from the assistant.
	Reply func(sdk.Message) string
}

// These stand out in a rendering, so what lies between them is the format.
const (
	probeText, probeThought = "probe_text", "probe_thought"
	probeName, probeOther   = "probe_tool", "probe_other"
	probeID, probeOtherID   = "probeid01", "probeid02"
	probeKey, probeValue    = "probe_key", "probe_value"
	// Some templates sort the keys.
	probeLastKey, probeLastValue = "probe_last_key", "probe_last_value"
)

var (
	probeCall   = callWith(quote(probeValue))
	probeSecond = sdk.Call{ID: probeOtherID, Name: probeOther, Arguments: probeCall.Arguments}
)

// callWith returns a call whose first argument is that JSON.
func callWith(value string) sdk.Call {
	return sdk.Call{ID: probeID, Name: probeName, Arguments: `{"` + probeKey + `": ` + value + `, "` + probeLastKey + `": "` + probeLastValue + `"}`}
}

func (t Template) say(reasoning string) string {
	return t.Reply(sdk.Message{Reasoning: reasoning, Content: []sdk.Part{{Text: probeText}}})
}

func (t Template) call(reasoning string, calls ...sdk.Call) string {
	return t.Reply(sdk.Message{Reasoning: reasoning, Calls: calls})
}

// Derive finds a model's formats by rendering probes and comparing them.
func Derive(t Template) Formats {
	if strings.Contains(t.Source, harmonyReasoning.Open) {
		return Formats{Tools: harmonyTools, Reasoning: harmonyReasoning}
	}
	var f Formats
	var textOpen string
	if f.Reasoning, textOpen = deriveReasoning(t); f.Reasoning == nil {
		f.Reasoning = spelledReasoning(t)
	}

	beforeText, afterText, _ := strings.Cut(t.say(""), probeText)
	// A few marks are enough to tell where a turn ends. Some templates go on with a prompt of their own.
	turnEnd := lex(afterText).solid()
	turnEnd = turnEnd[:min(len(turnEnd), 3)]

	d := deriver{Template: t, reasoning: f.Reasoning, beforeText: beforeText, turnEnd: turnEnd}
	if f.Tools = d.tools(); f.Tools == nil {
		f.Tools = describedTools(t.Offer)
	} else if rest := f.Reasoning.after(beforeText[len(d.header):]); !f.Reasoning.opens(rest) && textOpen == "" {
		textOpen = f.Tools.primer + trim(rest)
	}

	if textOpen != "" {
		f.wrappers = []string{textOpen}
		// Where each part of a reply is a message, the mark after the reasoning parts the others too.
		if f.Reasoning != nil {
			f.wrappers = append(f.wrappers, f.Reasoning.Close)
		}
	}
	if textOpen != "" || f.Tools != nil && slices.Contains(turnEnd, f.Tools.lead.first()) {
		f.wrappers = append(f.wrappers, slices.DeleteFunc(turnEnd, func(mark string) bool { return !tag.MatchString(mark) })...)
	}
	return f
}

// describedTools returns the format that a template tells its model of, or nil.
func describedTools(offer string) *ToolFormat {
	for _, hinted := range hintedFormats {
		if strings.Contains(offer, hinted.clue) {
			return hinted.format
		}
	}
	for _, f := range toolFormats {
		needed := f.spelled()
		if f.object != nil {
			needed = append(needed, quote(f.object.name), quote(f.object.arguments))
		}
		if !slices.ContainsFunc(needed, func(mark string) bool { return !strings.Contains(offer, mark) }) {
			return f
		}
	}
	return nil
}
