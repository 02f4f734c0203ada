package parse

import "strings"

// input is a reply that is still arriving. A method that needs more of it suspends the reader until more is fed.
type input struct {
	rest string
	// truncated says that a limit or a stop string ended the reply, and not the model.
	ended, truncated bool
	wait             func(struct{}) bool
	// inMarkup says that the reader is inside markup, so a marker that the end of the reply cuts short is dropped and
	// not emitted as text.
	inMarkup bool

	recording bool
	recorded  []byte
}

// more waits for input, and returns false once there will be none.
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

// at returns the first of the choices that comes next, or "". It does not consume it.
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

// expect reads the markers in order, skipping white space, and reports whether all were there.
func (in *input) expect(sequence ...string) bool {
	for _, marker := range sequence {
		if blank(marker) {
			continue
		}
		if in.space(); !in.accept(marker) {
			return false
		}
	}
	return true
}

// span reads bytes for as long as belongs is true of them.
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

// until emits the text before the next of the stops, and reports whether it found one.
func (in *input) until(emit func(string), stops ...string) bool {
	for text := in.next(stops); text != ""; text = in.next(stops) {
		emit(text)
	}
	return in.rest != ""
}

// next returns some more text, or "" at a stop or at the end.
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

// collect returns everything that read emits.
func collect(read func(emit func(string))) string {
	var all strings.Builder
	read(func(s string) { all.WriteString(s) })
	return all.String()
}

func discard(string) {}
