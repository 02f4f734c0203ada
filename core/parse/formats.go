package parse

import (
	"cmp"
	"slices"
	"strings"
)

// Formats are those of one model.
type Formats struct {
	// Either may be nil.
	Tools     *ToolFormat
	Reasoning *ReasoningFormat
	// wrappers are marks around the answer's text.
	wrappers []string
}

// ToolFormat is how one family of models writes calls. The parser, the grammar and [ToolFormat.Write] all follow it.
type ToolFormat struct {
	name string
	// open and close surround a reply's calls, and between parts two of them.
	open, between, close marks
	// lead may come before open, but is no sign of a call.
	lead marks
	// primer ends the prompt, although it is the first mark of the reply.
	primer string
	// single says that a reply holds one call.
	single bool

	// A call is head, which has the name in it, then the arguments, and end.
	head, end marks
	// object is set where the name and the arguments are members of one JSON object, which follows head.
	object *object
	// tags is set where the arguments are written one by one. Otherwise they are a JSON object.
	tags *tags
	// quote, if set, stands on both sides of each string in that object, in place of JSON's quotes and escapes.
	quote string
}

// object has the keys of a call that is a JSON object.
type object struct {
	name, arguments string
	// others are those of ids and the like.
	others []string
}

// tags is how arguments are written one by one: key, the name, middle, pad, the value, pad and end, with gap between two.
type tags struct {
	key           string
	middle        marks
	pad, end, gap string
	// labels fill middle's typeSlot. Without them, only the schema tells a value's type.
	labels map[types]string
	// literal says that a value is a Python literal, so that a string has quotes.
	literal bool
	// rawOpen and rawClose may surround a string, as CDATA does.
	rawOpen, rawClose string
	// item, if set, says that arrays and objects are tags too, and is the key of an array's items.
	item string
}

// ReasoningFormat is how one family of models marks its thinking.
type ReasoningFormat struct {
	name string
	// Open and Close are the marks, and Pad is the white space that usually follows Open.
	Open, Pad, Close string
	// beforeClose and afterClose are the usual white space around Close.
	beforeClose, afterClose string
	// endsTurns says that Close also ends the user's turn.
	endsTurns bool
	// clue is what a template that never prints reasoning has in its source, and wrappers surround its answers.
	clue     string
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
func (f *ToolFormat) Numbered() bool { return f != nil && slices.Contains(f.head, numberedSlot) }

// Unprimed returns a prompt without the mark that begins every reply, which the model then writes itself.
func (f *ToolFormat) Unprimed(prompt string) string {
	if f == nil {
		return prompt
	}
	return strings.TrimSuffix(prompt, f.primer)
}

// Effort returns the model's own word for a level of effort.
func (f *ReasoningFormat) Effort(level string) string {
	if f != nil && f.efforts[level] != "" {
		return f.efforts[level]
	}
	return level
}

// spelled returns all the markup of calls.
func (f *ToolFormat) spelled() []string {
	all := slices.Concat(f.lead, f.open, f.between, f.close, f.head, f.end, marks{f.quote})
	if t := f.tags; t != nil {
		all = slices.Concat(all, t.middle, marks{t.key}, strings.Split(t.end, keySlot))
	}
	return slices.DeleteFunc(all.solid(), isSlot)
}

// stretches returns that markup, and also the runs in which it is written: a control token may span marks and white space.
func (f *ToolFormat) stretches() []string {
	return append(f.spelled(), slices.Concat(f.lead, f.open, f.head).String(),
		slices.Concat(f.end, f.between, f.head).String(), slices.Concat(f.end, f.close).String())
}

// closers are the tags that end a call or the calls.
func (f *ToolFormat) closers() []string {
	return slices.DeleteFunc(slices.Concat(f.end, f.close), func(mark string) bool { return !strings.Contains(mark, "<") })
}

// entry is a way to begin the calls, which goes up to the first one's arguments or object.
type entry struct {
	marks
	// tagged says that the first mark is enough to tell a call from prose.
	tagged bool
}

// entries returns the template's way first. Models also leave out the outer mark.
func (f *ToolFormat) entries() []entry {
	whole := slices.Concat(f.open, f.head).trimLeft()
	all := []entry{{marks: whole}}
	inner := f.head.trimLeft()
	if len(f.open) == 0 && len(inner) > 0 {
		inner = inner[1:].trimLeft()
	}
	if strings.Contains(inner.first(), "<") && slices.ContainsFunc(inner, isName) {
		all = append(all, entry{marks: inner})
	}
	for i, e := range all {
		all[i].tagged = tag.MatchString(e.first())
	}
	return all
}

// opener is the text with which the entry begins.
func (e entry) opener() string { return cmp.Or(e.first(), "{") }
