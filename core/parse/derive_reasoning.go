package parse

import (
	"cmp"
	"strings"
)

// deriveReasoning finds the markers in a template that prints reasoning. textOpen is a marker that begins the answer,
// if there is one.
func deriveReasoning(t Template) (f *ReasoningFormat, textOpen string) {
	before, toText, withText := around(t.answer(probeThought), probeThought, probeText)
	beforeCall, toCall, withCall := around(t.call(probeThought, probeCall), probeThought, probeName)
	// The closing marker is the part that follows the reasoning both before text and before a call.
	var closing string
	switch {
	case withText && withCall:
		closing = commonPrefix(toText, toCall)
	case withText:
		closing = toText
	case withCall:
		before, closing = beforeCall, leadingSpace(toCall)+commonPrefix(toCall[len(leadingSpace(toCall)):], tag.FindString(toCall))
	}
	marker, _, _ := strings.Cut(trim(closing), "\n")
	if !tag.MatchString(marker) {
		return nil, ""
	}
	f = &ReasoningFormat{Close: marker, Pad: trailingSpace(before), beforeClose: leadingSpace(closing)}
	if withText {
		f.afterClose, textOpen = leadingSpace(f.after(toText)), trim(f.after(toText))
	}

	prompt := t.Prompt(true)
	if f.Open = openingMarker(before, prompt, f.Close); f.Open == "" {
		return nil, ""
	}
	f.endsTurns = strings.HasSuffix(trim(prompt), f.Close) && !strings.Contains(prompt, f.Open)
	for _, known := range reasoningFormats {
		if known.Open == f.Open && known.Close == f.Close && known.wrappers == nil {
			f.name = known.name
		}
	}
	return f, textOpen
}

// openingMarker finds the marker in the text before the reasoning, or in the prompt.
func openingMarker(before, prompt, closing string) string {
	header := commonPrefix(before, prompt)
	if added := trim(before[len(header):]); added != "" {
		return added
	} else if added := trim(prompt[len(header):]); added != "" && !strings.Contains(added, closing) {
		return added
	}
	// Otherwise the prompt itself ends with the marker.
	m := lex(before).trimRight()
	if len(m) == 0 || !tag.MatchString(m[len(m)-1]) {
		return ""
	}
	return m[len(m)-1][tag.FindStringIndex(m[len(m)-1])[0]:]
}

// around returns the text before one probe, and that from there to the next.
func around(text, probe, next string) (before, between string, found bool) {
	before, text, _ = strings.Cut(text, probe)
	between, _, found = strings.Cut(text, next)
	return before, between, found
}

// reasoningInSource is for a template that prints no reasoning. It returns the built-in format whose markers appear in
// the template's source, or nil.
func reasoningInSource(t Template) *ReasoningFormat {
	for _, known := range reasoningFormats {
		// A template that only strips earlier reasoning knows just the closing marker.
		if known == harmonyReasoning || !strings.Contains(t.Source, cmp.Or(known.hint, known.Close)) {
			continue
		}
		f := *known
		// With thinking off, the prompt may show the white space that follows the marker.
		if prompt := t.Prompt(false); strings.HasSuffix(trim(prompt), f.Close) {
			f.afterClose = trailingSpace(prompt)
		}
		return &f
	}
	return nil
}

// after returns what follows any reasoning in a text.
func (f *ReasoningFormat) after(text string) string {
	if f != nil {
		if _, rest, found := strings.Cut(text, f.Close); found {
			return rest
		}
	}
	return text
}

func (f *ReasoningFormat) opens(text string) bool { return f != nil && strings.Contains(text, f.Open) }
