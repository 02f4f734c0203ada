package parse

import "strings"

// input is a reply that is still arriving. A method that must see more of it waits.
type input struct {
	rest string
	// cut says that a limit or a stop string ended the reply, and not the model.
	ended, cut bool
	wait       func(struct{}) bool
	// inMarkup says that a mark which the end of the reply cuts short is dropped, being no text.
	inMarkup bool

	recording bool
	recorded  []byte
}

// more waits for input, and is false once there will be none.
func (in *input) more() bool { return !in.ended && in.wait(struct{}{}) }

// atEnd reports that the whole reply has been read.
func (in *input) atEnd() bool {
	for in.rest == "" && in.more() {
		continue
	}
	return in.rest == ""
}

func (in *input) take(n int) string {
	taken := in.rest[:n]
	in.rest = in.rest[n:]
	if in.recording {
		in.recorded = append(in.recorded, taken...)
	}
	return taken
}

// unread puts back text that was read.
func (in *input) unread(text string) { in.rest = text + in.rest }

// peek returns the next n bytes, or as many as there are.
func (in *input) peek(n int) string {
	for len(in.rest) < n && in.more() {
		continue
	}
	return in.rest[:min(n, len(in.rest))]
}

// record keeps what is read from here on, in case it turns out to be text.
func (in *input) record() { in.recording, in.recorded = true, in.recorded[:0] }

func (in *input) stopRecording() string {
	in.recording = false
	return string(in.recorded)
}

// at returns the first of the choices that comes next, or nothing.
func (in *input) at(choices ...string) string {
	cutShort := false
	for _, choice := range choices {
		if choice == "" {
			continue
		}
		for len(in.rest) < len(choice) && strings.HasPrefix(choice, in.rest) && in.more() {
			continue
		}
		if strings.HasPrefix(in.rest, choice) {
			return choice
		}
		cutShort = cutShort || strings.HasPrefix(choice, in.rest)
	}
	if cutShort && in.inMarkup {
		in.rest = ""
	}
	return ""
}

// accept reads one of the choices, if it comes next.
func (in *input) accept(choices ...string) bool { return in.take(len(in.at(choices...))) != "" }

// expect reads the marks, or as many of them as are there.
func (in *input) expect(sequence ...string) bool {
	for _, mark := range sequence {
		if blank(mark) {
			continue
		}
		if in.space(); !in.accept(mark) {
			return false
		}
	}
	return true
}

// span reads for as long as the bytes belong.
func (in *input) span(belongs func(byte) bool) string {
	var span strings.Builder
	for !in.atEnd() {
		n := 0
		for n < len(in.rest) && belongs(in.rest[n]) {
			n++
		}
		if n == 0 {
			break
		}
		span.WriteString(in.take(n))
	}
	return span.String()
}

func (in *input) space() string { return in.span(isBlank) }

// until passes on the text before the next of the stops, and reports whether one came.
func (in *input) until(emit func(string), stops ...string) bool {
	for text := in.next(stops); text != ""; text = in.next(stops) {
		emit(text)
	}
	return in.rest != ""
}

// next returns some more text, or nothing at a stop or at the end.
func (in *input) next(stops []string) string {
	var starts [256]bool
	for _, stop := range stops {
		starts[stop[0]] = true
	}
	if in.atEnd() {
		return ""
	}
	n := 0
	for n < len(in.rest) && !starts[in.rest[n]] {
		n++
	}
	if n == 0 && in.at(stops...) == "" {
		n = min(1, len(in.rest))
	}
	return in.take(n)
}

// collect returns all that read passes on.
func collect(read func(emit func(string))) string {
	var all strings.Builder
	read(func(s string) { all.WriteString(s) })
	return all.String()
}

func discard(string) {}
