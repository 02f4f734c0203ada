package parse

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// Formats are those of one model. Either may be nil.
type Formats struct {
	Tools     *ToolFormat
	Reasoning *ReasoningFormat
}

// With returns the formats with those that are named in their place. An empty name changes nothing.
func (f Formats) With(tools, reasoning string) Formats {
	if tools != "" {
		f.Tools = byName(toolFormats, tools)
	}
	if reasoning != "" {
		f.Reasoning = byName(reasoningFormats, reasoning)
	}
	// Harmony's channels carry both.
	if f.Tools == harmonyTools || f.Reasoning == harmonyReasoning {
		f.Reasoning = harmonyReasoning
		if f.Tools != nil {
			f.Tools = harmonyTools
		}
	}
	return f
}

// FindReasoning returns the format whose marks a template's source spells, or nil.
func FindReasoning(source string) *ReasoningFormat {
	for _, f := range reasoningFormats {
		// A template that only strips earlier reasoning knows just the closing mark.
		needed := append([]string{f.Close}, f.wrappers...)
		if f == harmonyReasoning {
			needed = append(needed, f.Open)
		}
		if containsAll(source, needed) {
			return f
		}
	}
	return nil
}

// FindTools returns the format that reads the call back from a template's rendering of it, or nil.
func FindTools(rendered string, call sdk.Call) *ToolFormat {
	for _, f := range toolFormats {
		// The parser forgives missing marks, but here they show that the model has others.
		needed := slices.DeleteFunc(f.marks(), func(mark string) bool { return mark == f.idMark || strings.Trim(mark, blanks) == "" })
		if f.unmarked {
			needed = []string{`"` + f.objectKey + `"`}
		}
		if containsAll(rendered, needed) && f.readsBack(rendered, call) {
			return f
		}
	}
	return nil
}

func (f *ToolFormat) readsBack(rendered string, call sdk.Call) bool {
	plan, err := Reply{Formats: Formats{Tools: f}.With("", ""), Offered: []sdk.Tool{{Name: call.Name}}}.Plan()
	if err != nil {
		return false
	}
	p := plan.NewParser()
	var name, arguments string
	for _, piece := range append(p.Feed(rendered), p.End()...) {
		name, arguments = name+piece.Call.Name, arguments+piece.Call.Arguments
	}
	return name == call.Name && gjson.Get(arguments, "@ugly").Raw == gjson.Get(call.Arguments, "@ugly").Raw
}

func containsAll(s string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s, part) })
}
