package parse

import (
	"slices"
	"strings"
)

// typeProbes has a value of each type except string. They avoid words that could be mistaken for a type's label.
var typeProbes = map[types]string{numberType: "8642", booleanType: "true", nullType: "null", arrayType: "[8642]", objectType: `{"k": 8642}`}

// tagged finds how arguments that are not JSON are written, in a text that begins with the name.
// It returns how many of the bytes after the last value belong to them.
func (d *deriver) tagged(f *ToolFormat, text string) (used int, ok bool) {
	head, middle, _ := around(text, probeKey, probeValue)
	_, next, _ := around(text, probeValue, probeLastKey)
	_, tail, _ := strings.Cut(text, probeLastValue)
	if d.firstValue(typeProbes[numberType]) == "" {
		return 0, false
	}
	unquoted, _, _ := strings.Cut(d.firstValue(typeProbes[numberType]), typeProbes[numberType])

	if marker, quoted := strings.CutPrefix(middle, unquoted); quoted && marker != "" {
		if brace := strings.LastIndexByte(head, '{'); brace >= 0 && trim(unquoted) == ":" {
			f.head, f.quote = lex(toPlaceholders.Replace(head[:brace])), marker
			return strings.IndexByte(tail, '}') + 1, true
		}
		f.head, f.tags = lex(toPlaceholders.Replace(head)), &tags{middle: lex(unquoted), gap: strings.TrimPrefix(next, marker), literal: true}
		return len(marker), !blank(unquoted) && strings.HasPrefix(tail, marker)
	}

	t := &tags{middle: lex(middle)}
	if pad := trailingSpace(middle); strings.HasPrefix(next, pad) && strings.HasPrefix(tail, pad) {
		t.pad, t.middle, next, tail = pad, t.middle.trimRight(), next[len(pad):], tail[len(pad):]
	}
	key, rest, between := cutSuffix(lex(toPlaceholders.Replace(head)), lex(strings.ReplaceAll(next, probeKey, keyPlaceholder)))
	space := key[:len(key)-len(key.trimLeft())]
	end, _, _ := cutPrefix(between, lex(strings.Replace(tail, probeLastKey, keyPlaceholder, 1)))
	t.key, t.end = key.trimLeft().String(), end.trimRight().String()
	t.gap = between[len(end.trimRight()):].String() + space.String()
	f.head, f.tags = slices.Concat(rest, space), t
	if t.key == "" || t.end == "" || len(t.middle) == 0 {
		return 0, false
	}
	d.labels(t, middle, unquoted)
	d.containers(t, middle)
	return len(t.pad + t.closing(probeLastKey)), true
}

// firstValue returns how the template prints a first argument, from the end of its key to the next key.
func (d *deriver) firstValue(value string) string {
	_, text, _ := around(d.call("", callWith(value)), probeKey, probeLastKey)
	return text
}

// labels finds the word that names a value's type, if the text before a string differs from the text before a number.
func (d *deriver) labels(t *tags, ofString, ofNumber string) {
	if ofString == ofNumber {
		return
	}
	before := ofString[:strings.LastIndexAny(commonPrefix(ofString, ofNumber), `"'=`)+1]
	label := func(text string) string { return lexemes.FindString(strings.TrimPrefix(text, before)) }
	t.labels = map[types]string{stringType: label(ofString)}
	for kind, value := range typeProbes {
		if text := d.firstValue(value); text != "" {
			t.labels[kind] = label(text)
		}
	}
	t.middle = lex(before + typePlaceholder + strings.TrimSuffix(ofString[len(before+label(ofString)):], t.pad))
}

// containers finds how a template writes a string that holds markup (such as in CDATA), and whether it writes arrays as
// nested tags.
func (d *deriver) containers(t *tags, middle string) {
	const awkward = probeValue + " <\n&" + probeText
	value, _, _ := strings.Cut(strings.TrimPrefix(d.firstValue(quote(awkward)), middle), t.pad+t.closing(probeKey))
	if before, after, found := strings.Cut(value, awkward); found && before != "" && after != "" {
		t.rawOpen, t.rawClose = before, after
	}
	if item, nested := strings.CutPrefix(d.firstValue(typeProbes[arrayType]), middle+t.key); nested {
		t.item, _, _ = strings.Cut(item, t.middle[0])
	}
}
