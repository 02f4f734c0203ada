package parse

import (
	"slices"
	"strings"
)

// Nothing escapes a tag inside a value that has no quotes, so what follows the tag tells whether it ends the value.
// The reader and the grammar must agree on that, or a call could escape its schema.

// terminators are what the grammar keeps out of such a value. If it is exact, the tags that stand where the template
// puts them always end the value, so that the grammar can make the model go on with a parameter that is due.
func (f *ToolFormat) terminators(exact bool) (all []string) {
	t := f.tags
	if t.item != "" {
		return []string{t.key}
	}
	if exact {
		all = []string{t.pad + t.end, t.lineBreak() + t.key}
	}
	for _, mark := range f.afterValue() {
		all = append(all, t.end+anySpace+mark)
	}
	end := ""
	for _, closing := range f.end.solid() {
		end += closing + anySpace
		for _, mark := range f.afterCall() {
			all = append(all, end+mark)
		}
	}
	return all
}

// afterValue are the marks that may follow a value's closing tag, if a model leaves out any between.
func (f *ToolFormat) afterValue() []string {
	return slices.Concat([]string{f.tags.key}, f.end.solid(), f.afterCall())
}

// afterCall are the marks that may follow a call.
func (f *ToolFormat) afterCall() []string {
	all := marks{f.between.first(), f.head.first(), f.close.first()}
	for _, e := range f.entries() {
		all = append(all, e.opener())
	}
	return slices.DeleteFunc(all.solid(), isSlot)
}

// lineBreak is the white space before the tag that follows a value.
func (t *tags) lineBreak() string {
	if t.pad == "" && blank(t.gap) {
		return t.gap
	}
	return t.pad
}

// bare passes on a value that has no quotes, and reports whether it ended before the reply did.
func (r *reader) bare(p *parameter, emit func(string)) bool {
	f, t := r.reply.Tools, r.reply.Tools.tags
	end := t.pad + t.end
	if p.exact && p.allowed.bare() && !p.schema.isSimple(p.key) {
		if t.rawOpen != "" && r.accept(t.rawOpen) {
			end = t.rawClose + end
		}
		return r.until(emit, end) && r.accept(end)
	}
	emit = r.uncovered(emit)
	stops := []string{end, t.end, t.lineBreak() + t.key, t.lineBreak() + f.end.first(), f.end.first()}
	if !r.anyExact {
		stops = append(stops, t.key)
	}

	// The marks that end a call, with prose after them, are part of the value only if something else ends it later.
	var doubtful strings.Builder
	pass := func(text string) {
		if doubtful.Len() > 0 {
			doubtful.WriteString(text)
		} else {
			emit(text)
		}
	}
	for r.until(pass, stops...) {
		r.record()
		ends, mayEnd := r.endsValue(p)
		text := r.stopRecording()
		if ends {
			// The value lacks its closing tag, so this mark begins what follows.
			if emit(doubtful.String()); !strings.HasPrefix(trim(text), t.end) {
				r.unread(text)
				p.slipped = true
			}
			return true
		}
		space := trailingSpace(text)
		if text = text[:len(text)-len(space)]; mayEnd {
			doubtful.WriteString(text)
		} else {
			pass(text)
		}
		r.unread(space)
	}
	if doubtful.Len() > 0 && !r.cut {
		r.unread(doubtful.String())
		return true
	}
	emit(doubtful.String())
	return false
}

// endsValue reads a tag, and as much more as shows whether it is markup.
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
	return r.at(r.afterCall...) != "" || r.atEnd() && !r.cut, whole && !r.anyExact
}

// uncovered drops the marks around a raw string.
func (r *reader) uncovered(emit func(string)) func(string) {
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
