package parse

import (
	"cmp"
	"slices"
	"strings"
)

// Formats describes how one model writes tool calls and reasoning.
type Formats struct {
	// Either may be nil.
	Tools     *ToolFormat
	Reasoning *ReasoningFormat
	// wrappers are markers around the answer's text.
	wrappers []string
}

// ToolFormat is how one family of models writes calls. The parser, the grammar and [ToolFormat.Write] all follow it.
type ToolFormat struct {
	name string
	// open and close surround all the calls of a reply, and between separates two of them.
	open, between, close markers
	// preamble may come before open, but does not by itself show that a call follows.
	preamble markers
	// replyPrefix is the first marker of every reply, for a template that prints it at the end of the prompt.
	replyPrefix string
	// single says that a reply holds one call.
	single bool

	// A call consists of head, which includes the name, then the arguments, and then end.
	head, end markers
	// object is set where the name and the arguments are members of one JSON object, which follows head.
	object *object
	// tags is set where the arguments are written one by one. Otherwise they are a JSON object.
	tags *tags
	// quote, if set, stands on both sides of each string in that object, in place of JSON's quotes and escapes.
	quote string
}

// object holds the keys of a call that is a JSON object.
type object struct {
	name, arguments string
	// others are the keys of ids and the like.
	others []string
}

// tags describes arguments that are written one by one. Each is key, the name, middle, pad, the value, pad and end, in
// that order. gap separates two arguments.
type tags struct {
	key           string
	middle        markers
	pad, end, gap string
	// labels are the words for each type, which fill middle's typePlaceholder. Without them, only the schema gives a
	// value's type.
	labels map[types]string
	// literal says that a value is a Python literal, so that a string has quotes.
	literal bool
	// rawOpen and rawClose may surround a string, as CDATA does.
	rawOpen, rawClose string
	// item, if set, says that arrays and objects are tags too, and is the key of an array's items.
	item string
}

// ReasoningFormat is how one family of models delimits its reasoning.
type ReasoningFormat struct {
	name string
	// Open and Close are the markers, and Pad is the white space that usually follows Open.
	Open, Pad, Close string
	// beforeClose and afterClose are the usual white space around Close.
	beforeClose, afterClose string
	// endsTurns says that Close also ends the user's turn.
	endsTurns bool
	// hint is text that identifies this format in the source of a template that never prints reasoning. wrappers are
	// markers around the model's answers.
	hint     string
	wrappers []string
	// efforts translates levels that the model was not trained on.
	efforts map[string]string
}

// Name is one of [ToolFormats], or "derived".
func (f *ToolFormat) Name() string {
	if f == nil {
		return none
	}
	return cmp.Or(f.name, derived)
}

// Name is one of [ReasoningFormats], or "derived".
func (f *ReasoningFormat) Name() string {
	if f == nil {
		return none
	}
	return cmp.Or(f.name, derived)
}

// Numbered reports that the model expects a call's id to be functions.NAME:0.
func (f *ToolFormat) Numbered() bool { return f != nil && slices.Contains(f.head, numberedPlaceholder) }

// TrimReplyPrefix returns a prompt without the marker that begins every reply, so that the model writes it and the
// parser sees it.
func (f *ToolFormat) TrimReplyPrefix(prompt string) string {
	if f == nil {
		return prompt
	}
	return strings.TrimSuffix(prompt, f.replyPrefix)
}

// Effort returns the model's own word for a level of effort.
func (f *ReasoningFormat) Effort(level string) string {
	if f != nil && f.efforts[level] != "" {
		return f.efforts[level]
	}
	return level
}

// allMarkers returns every marker that a call can contain.
func (f *ToolFormat) allMarkers() []string {
	all := slices.Concat(f.preamble, f.open, f.between, f.close, f.head, f.end, markers{f.quote})
	if t := f.tags; t != nil {
		all = slices.Concat(all, t.middle, markers{t.key}, strings.Split(t.end, keyPlaceholder))
	}
	return slices.DeleteFunc(all.nonBlank(), isPlaceholder)
}

// markerRuns returns allMarkers, and also the runs in which they are written, since one control token may span several
// markers and white space.
func (f *ToolFormat) markerRuns() []string {
	return append(f.allMarkers(), slices.Concat(f.preamble, f.open, f.head).String(),
		slices.Concat(f.end, f.between, f.head).String(), slices.Concat(f.end, f.close).String())
}

// closers are the tags that end a call or the calls.
func (f *ToolFormat) closers() []string {
	return slices.DeleteFunc(slices.Concat(f.end, f.close), func(marker string) bool { return !strings.Contains(marker, "<") })
}

// opening is one way to begin the calls: the markers up to the first call's arguments or object.
type opening struct {
	markers
	// tagged says that the first marker is distinctive enough to tell a call from prose.
	tagged bool
}

// openings returns the template's own opening, and then one without the outer marker, which models sometimes omit.
func (f *ToolFormat) openings() []opening {
	whole := slices.Concat(f.open, f.head).trimLeft()
	all := []opening{{markers: whole}}
	inner := f.head.trimLeft()
	if len(f.open) == 0 && len(inner) > 0 {
		inner = inner[1:].trimLeft()
	}
	if strings.Contains(inner.first(), "<") && slices.ContainsFunc(inner, isName) {
		all = append(all, opening{markers: inner})
	}
	for i, e := range all {
		all[i].tagged = tag.MatchString(e.first())
	}
	return all
}

// opener returns the text with which the opening begins.
func (e opening) opener() string { return cmp.Or(e.first(), "{") }
