package parse

import (
	"slices"
)

// reader reads a reply from its start to its end.
type reader struct {
	*Plan
	input
	out            output
	text, thoughts prose
	thinking       bool
	called         bool
	// trial says that this reader only tests whether some misplaced text is a call.
	trial bool
}

func (r *reader) read() {
	if r.reply.Reasoning == harmonyReasoning {
		r.channels()
	} else {
		r.reasoning()
		r.answer()
	}
	r.thoughts.end()
	r.text.end()
}

func (r *reader) reasoning() {
	f := r.reply.Reasoning
	switch {
	case r.reply.Start == InAnswer:
		return
	case r.reply.Start == Undecided:
		r.inMarkup = r.forced()
		if r.text.write(r.space()); !r.accept(f.Open) {
			// Some models close the reasoning without opening it, to skip it.
			if !r.formatted() && r.accept(f.Close) {
				r.text.atMarker()
			}
			return
		}
	case !r.reply.Continued:
		// Some models repeat the marker with which the prompt ends.
		r.expect(f.Open)
	}
	r.think(f.Close)
	r.text.atMarker()
}

// think reads reasoning, and the marker that ends it.
func (r *reader) think(end string) {
	r.thinking, r.inMarkup = true, false
	stops := []string{end}
	if r.reply.Tools != harmonyTools {
		stops = append(stops, r.openers...)
	}
	for r.until(r.thoughts.write, stops...) {
		if r.accept(end) {
			r.thoughts.atMarker()
			r.thinking = false
			return
		}
		r.thoughts.write(r.tryMisplaced((*reader).markedCalls, end))
	}
}

func (r *reader) answer() {
	if r.formatted() {
		// Only a JSON format can be combined with tools, so the white space before the answer can be skipped.
		if r.constrained {
			r.space()
			r.expect(r.reply.Tools.preamble...)
			r.space()
		}
		if r.at(r.openers...) == "" {
			r.verbatim()
			return
		}
	}

	if r.inMarkup = r.inMarkup && r.called || r.forced(); r.forced() {
		r.text.atMarker()
	}
	for r.text.write(r.space()); r.accept(r.wrappers...); r.text.write(r.space()) {
		r.text.atMarker()
	}
	r.unmarkedAnswer()
	dropped := r.wrappers
	for stops := slices.Concat(dropped, r.openers); r.until(r.writeText, stops...); {
		if r.accept(r.wrappers...) || r.at(r.openers...) == "" && r.accept(dropped...) {
			r.text.atMarker()
			continue
		}
		first := !r.called
		if r.calls(); first && r.called {
			// A model that garbles a call may close it late.
			dropped = r.reply.Tools.closers()
			stops = append(stops, dropped...)
		}
	}
}

// unmarkedAnswer treats an answer as a call if it is nothing but a JSON object that names a tool.
func (r *reader) unmarkedAnswer() {
	if len(r.tools) > 0 && !r.reply.Continued && r.at("{", fence) != "" && r.at(r.openers...) == "" {
		r.unread(r.tryMisplaced((*reader).unmarkedCalls))
	}
}

// verbatim reads the rest of a reply that follows a response format, in which nothing is a marker.
func (r *reader) verbatim() {
	// An engine allows these line breaks after the reasoning. Any other white space belongs to the formatted answer.
	if r.text.afterMarker {
		r.accept("\n\n", "\n")
	}
	r.text.end()
	r.until(r.out.text)
}

func (r *reader) writeText(text string) {
	r.text.write(text)
	r.inMarkup = r.inMarkup && r.text.afterMarker
}
