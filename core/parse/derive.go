package parse

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Template is what [Derive] needs of a chat template. Its functions return what the template prints after the user's
// text, or "" if it fails.
type Template struct {
	Source string
	// ToolsPrompt is a whole prompt with a tool in it, or "" if the template prints no tools.
	ToolsPrompt string
	// Prompt renders the start of the assistant's turn.
	Prompt func(thinking bool) string
	// Reply renders a chat that ends with this message from the assistant.
	Reply func(sdk.Message) string
}

// These strings are easy to find in a rendering, and the text between them is the format.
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

func (t Template) answer(reasoning string) string {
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
		f.Reasoning = reasoningInSource(t)
	}

	beforeText, afterText, _ := strings.Cut(t.answer(""), probeText)
	// Three markers are enough to tell where a turn ends. Some templates go on to print a prompt of their own.
	turnEnd := lex(afterText).nonBlank()
	turnEnd = turnEnd[:min(len(turnEnd), 3)]

	d := deriver{Template: t, reasoning: f.Reasoning, beforeText: beforeText, turnEnd: turnEnd}
	if f.Tools = d.tools(); f.Tools == nil {
		f.Tools = describedTools(t.ToolsPrompt)
	} else if rest := f.Reasoning.after(beforeText[len(d.header):]); !f.Reasoning.opens(rest) && textOpen == "" {
		textOpen = f.Tools.replyPrefix + trim(rest)
	}

	if textOpen != "" {
		f.wrappers = []string{textOpen}
		// In a format that makes each part of a reply a message, the marker that closes the reasoning also separates
		// the other parts.
		if f.Reasoning != nil {
			f.wrappers = append(f.wrappers, f.Reasoning.Close)
		}
	}
	if textOpen != "" || f.Tools != nil && slices.Contains(turnEnd, f.Tools.preamble.first()) {
		f.wrappers = append(f.wrappers, slices.DeleteFunc(turnEnd, func(marker string) bool { return !tag.MatchString(marker) })...)
	}
	return f
}

// describedTools returns the format that a template describes in its prompt, or nil.
func describedTools(prompt string) *ToolFormat {
	for _, hinted := range hintedFormats {
		if strings.Contains(prompt, hinted.hint) {
			return hinted.format
		}
	}
	for _, f := range toolFormats {
		needed := f.allMarkers()
		if f.object != nil {
			needed = append(needed, quote(f.object.name), quote(f.object.arguments))
		}
		if !slices.ContainsFunc(needed, func(marker string) bool { return !strings.Contains(prompt, marker) }) {
			return f
		}
	}
	return nil
}
