package parse

import (
	"slices"
	"strings"
)

// In a tagged format, a string value has no quotes and no escapes, so it may contain text that looks like a tag. Only
// what follows such a tag shows whether it ends the value. The reader and the grammar must agree on that, or a call
// could escape its schema.

// terminators returns the strings that the grammar keeps out of an unquoted value. With exact set, a tag that stands
// where the template puts it always ends the value, so that the grammar can force a required parameter to follow.
func (f *ToolFormat) terminators(exact bool) (all []string) {
	t := f.tags
	if t.item != "" {
		return []string{t.key}
	}
	if exact {
		all = []string{t.pad + t.end, t.lineBreak() + t.key}
	}
	for _, marker := range f.afterValue() {
		all = append(all, t.end+anySpace+marker)
	}
	end := ""
	for _, closing := range f.end.nonBlank() {
		end += closing + anySpace
		for _, marker := range f.afterCall() {
			all = append(all, end+marker)
		}
	}
	return all
}

// afterValue returns the markers that may follow a value's closing tag, given that a model may leave some out.
func (f *ToolFormat) afterValue() []string {
	return slices.Concat([]string{f.tags.key}, f.end.nonBlank(), f.afterCall())
}

// afterCall returns the markers that may follow a call.
func (f *ToolFormat) afterCall() []string {
	all := markers{f.between.first(), f.head.first(), f.close.first()}
	for _, e := range f.openings() {
		all = append(all, e.opener())
	}
	return slices.DeleteFunc(all.nonBlank(), isPlaceholder)
}

// lineBreak is the white space before the tag that follows a value.
func (t *tags) lineBreak() string {
	if t.pad == "" && blank(t.gap) {
		return t.gap
	}
	return t.pad
}

// unquoted emits a value that has no quotes, and reports whether the value ended before the reply did.
func (r *reader) unquoted(p *parameter, emit func(string)) bool {
	f, t := r.reply.Tools, r.reply.Tools.tags
	end := t.pad + t.end
	if p.exact && p.allowed.unquoted() && !p.schema.isSimple(p.key) {
		if t.rawOpen != "" && r.accept(t.rawOpen) {
			end = t.rawClose + end
		}
		return r.until(emit, end) && r.accept(end)
	}
	emit = r.stripRawMarkers(emit)
	stops := []string{end, t.end, t.lineBreak() + t.key, t.lineBreak() + f.end.first(), f.end.first()}
	if !r.anyExact {
		stops = append(stops, t.key)
	}

	// If prose follows the markers that end a call, they belong to the value only if a later tag ends the value. Until
	// that is known, they wait in pending.
	var pending strings.Builder
	pass := func(text string) {
		if pending.Len() > 0 {
			pending.WriteString(text)
		} else {
			emit(text)
		}
	}
	for r.until(pass, stops...) {
		r.record()
		ends, mayEnd := r.endsValue(p)
		text := r.stopRecording()
		if ends {
			// The value lacks its closing tag, so this marker begins what follows.
			if emit(pending.String()); !strings.HasPrefix(trim(text), t.end) {
				r.unread(text)
				p.unclosed = true
			}
			return true
		}
		space := trailingSpace(text)
		if text = text[:len(text)-len(space)]; mayEnd {
			pending.WriteString(text)
		} else {
			pass(text)
		}
		r.unread(space)
	}
	if pending.Len() > 0 && !r.truncated {
		r.unread(pending.String())
		return true
	}
	emit(pending.String())
	return false
}

// endsValue reads a tag, and enough of what follows to tell whether it ends the value. mayEnd means that only the rest
// of the reply can tell.
func (r *reader) endsValue(p *parameter) (ends, mayEnd bool) {
	f, t := r.reply.Tools, r.reply.Tools.tags
	if r.anyExact && r.accept(t.pad+t.end, t.lineBreak()+t.key) {
		return true, false
	}
	switch r.space(); {
	case r.accept(t.end):
		r.space()
		return r.at(r.afterValue...) != "" || r.atEnd(), false
	case r.accept(t.key):
		key := r.span(isNameByte)
		if !p.schema.names(key) || p.seen[key] || r.at(t.middle[0]) == "" {
			return false, false
		}
		_, whole := r.middle(anyType)
		return whole, false
	}
	whole := r.expect(f.end...)
	r.space()
	return r.at(r.afterCall...) != "" || r.atEnd() && !r.truncated, whole && !r.anyExact
}

// stripRawMarkers wraps emit so that it drops the markers around a raw string, such as CDATA.
func (r *reader) stripRawMarkers(emit func(string)) func(string) {
	t := r.reply.Tools.tags
	if t.rawOpen == "" || !r.accept(t.rawOpen) {
		return emit
	}
	held := ""
	return func(s string) {
		held += s
		n := min(len(held), len(t.rawClose))
		for !strings.HasPrefix(t.rawClose, held[len(held)-n:]) {
			n--
		}
		emit(held[:len(held)-n])
		held = held[len(held)-n:]
	}
}
