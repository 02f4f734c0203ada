package parse

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// deriver finds the format of calls in a template that prints them.
type deriver struct {
	Template
	reasoning *ReasoningFormat
	// beforeText and turnEnd surround a reply of text.
	beforeText string
	turnEnd    markers
	// header is what a reply of calls shares with beforeText.
	header string
}

// tools derives the format. It returns nil unless a parser for that format reads the template's own calls back.
func (d *deriver) tools() *ToolFormat {
	calls := []sdk.Call{probeCall, probeSecond}
	text := d.call("", calls...)
	if !strings.Contains(text, probeOther) {
		calls = calls[:1]
		text = d.call("", probeCall)
	}
	start := strings.Index(text, probeName)
	if start < 0 {
		return nil
	}
	d.header = commonPrefix(text[:start], d.beforeText)
	text = d.reasoning.after(text[len(d.header):start]) + d.withoutTurnEnd(text[start:])

	f := &ToolFormat{single: len(calls) == 1}
	before, after, ok := d.body(f, withUniformIDs(text))
	if !ok {
		return nil
	}
	if d.surround(f, before, after); !f.readsBack(f.replyPrefix+text, calls) {
		return nil
	}
	for _, known := range toolFormats {
		if known.outline() != f.outline() {
			continue
		}
		// No template prints Llama 3's optional markers.
		if f.name = known.name; known == llama3 {
			return known
		}
	}
	return f
}

func (d *deriver) withoutTurnEnd(text string) string {
	last := max(strings.LastIndex(text, probeLastValue), 0)
	for _, marker := range d.turnEnd {
		if end := strings.Index(text[last:], marker); end >= 0 {
			text = text[:last+end]
		}
	}
	return text
}

var (
	numberedProbe = regexp.MustCompile(`functions\.(` + probeName + `|` + probeOther + `):\d+`)
	probeIDs      = regexp.MustCompile(probeID + `|` + probeOtherID)
	runningNumber = regexp.MustCompile(`"\d+"`)
)

// withUniformIDs gives two probe calls the same id. Their names still differ, which shows where the second begins.
func withUniformIDs(text string) string {
	text = numberedProbe.ReplaceAllString(text, "$1"+numberedPlaceholder)
	return runningNumber.ReplaceAllString(probeIDs.ReplaceAllString(text, probeID), `"`+probeID+`"`)
}

var toPlaceholders = strings.NewReplacer(probeName+numberedPlaceholder, numberedPlaceholder, probeName, namePlaceholder, probeID, idPlaceholder)

// body finds how a call is written from its name to its arguments' end.
// It returns the text before the first call, and that after each.
func (d *deriver) body(f *ToolFormat, text string) (before string, after []string, ok bool) {
	name, key, value := strings.Index(text, probeName), strings.Index(text, probeKey), strings.Index(text, probeLastValue)
	if name < 0 || key < 0 || value < key {
		return "", nil, false
	}
	start, end := name, value+len(probeLastValue)
	if from, to := enclosingObject(text, min(name, key), max(name, value)); to > 0 {
		start, end, ok = from, to, f.deriveObject(gjson.Parse(text[from:to]))
	} else if name > key {
		return "", nil, false
	} else if from, to := enclosingObject(text, key, value); to > 0 {
		f.head, end, ok = lex(toPlaceholders.Replace(text[name:from])), to, true
	} else {
		var used int
		used, ok = d.tagged(f, text[name:])
		end += used
	}

	// The second call differs from the first only in its name.
	after = []string{text[end:]}
	if !f.single {
		after = strings.Split(text[end:], strings.ReplaceAll(text[start:end], probeName, probeOther))
		ok = ok && len(after) == 2
	}
	return text[:start], after, ok
}

// enclosingObject returns the bounds of the smallest JSON object around text[first:last], or zeros.
func enclosingObject(text string, first, last int) (from, to int) {
	for from = strings.LastIndexByte(text[:first], '{'); from >= 0; from = strings.LastIndexByte(text[:from], '{') {
		var value json.RawMessage
		if json.NewDecoder(strings.NewReader(text[from:])).Decode(&value) == nil && from+len(value) > last {
			return from, from + len(value)
		}
	}
	return 0, 0
}

func (f *ToolFormat) deriveObject(call gjson.Result) bool {
	if call.Get(probeName).IsObject() {
		f.head, f.end = markers{"{", `"`, namePlaceholder, `"`, ":", " "}, markers{"}"}
		return true
	}
	f.object = &object{}
	for key, value := range call.ForEach {
		switch {
		case value.Str == probeName:
			f.object.name = key.Str
		case value.Get(probeKey).Exists():
			f.object.arguments = key.Str
		default:
			f.object.others = append(f.object.others, key.Str)
		}
	}
	return f.object.name != "" && f.object.arguments != ""
}

// surround divides the text around the calls into the markers of each call (head and end), and those of the list (open,
// between and close).
func (d *deriver) surround(f *ToolFormat, before string, after []string) {
	open, closing := lex(toPlaceholders.Replace(before)).trimLeft(), lex(after[len(after)-1]).trimRight()
	// A marker that also follows a plain answer is no sign of a call.
	for len(open) > 0 && slices.Contains(d.turnEnd, open[0]) {
		rest := open[1:].trimLeft()
		f.preamble, open = append(f.preamble, open[:len(open)-len(rest)]...), rest
	}
	if f.single {
		f.head, f.end = slices.Concat(open, f.head), slices.Concat(f.end, closing)
		return
	}

	between := lex(toPlaceholders.Replace(after[0]))
	if len(open) == 0 && !blank(after[0]) && strings.HasSuffix(d.header, after[0]) {
		f.replyPrefix, open = after[0], between
	}
	begin, open, between := cutSuffix(open, between)
	// White space before a call's first marker belongs to what precedes it.
	space := begin[:len(begin)-len(begin.trimLeft())]
	begin, open, between = begin.trimLeft(), slices.Concat(open, space), slices.Concat(between, space)
	end, between, closing := cutPrefix(between, closing)
	space = end[len(end.trimRight()):]
	f.head, f.between, f.end = slices.Concat(begin, f.head), slices.Concat(space, between), slices.Concat(f.end, end.trimRight())
	f.open, f.close = splitList(open, slices.Concat(space, closing).trimRight())
}

// splitList makes separate markers of the brackets around a list of calls.
func splitList(open, closing markers) (_, _ markers) {
	text, closed := open.String(), closing.String()
	i, j := strings.LastIndexByte(text, '['), strings.IndexByte(closed, ']')
	if i < 0 || j < 0 || !blank(text[i+1:]) {
		return open, closing
	}
	return slices.Concat(lex(text[:i]), lex(text[i:])), slices.Concat(lex(closed[:j+1]), lex(closed[j+1:]))
}

// outline returns a sample of the format without white space, for comparing formats.
func (f *ToolFormat) outline() string {
	calls := []sdk.Call{probeCall, probeSecond}
	if f.single {
		calls = calls[:1]
	}
	return strings.Join(strings.Fields(f.Write(calls, strings.Clone)), "")
}

// readsBack reports whether parsing text in this format gives exactly those calls.
func (f *ToolFormat) readsBack(text string, calls []sdk.Call) bool {
	plan, err := Reply{Formats: Formats{Tools: f}, Offered: []sdk.Tool{{Name: probeName}, {Name: probeOther}}}.Plan()
	if err != nil || isPlaceholder(f.openings()[0].first()) {
		return false
	}
	p := plan.NewParser()
	pieces := append(p.Feed(text), p.End(false)...)
	return !slices.ContainsFunc(pieces, func(p Piece) bool { return p.Text != "" }) &&
		slices.EqualFunc(callsIn(pieces), calls, func(got, want sdk.Call) bool {
			return got.Name == want.Name && gjson.Get(got.Arguments, "@ugly").Raw == gjson.Get(want.Arguments, "@ugly").Raw
		})
}
