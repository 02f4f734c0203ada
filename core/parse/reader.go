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
	// trial says that this reader only tries whether a stray call is one.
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
				r.text.mark()
			}
			return
		}
	case !r.reply.Continued:
		// Some models repeat the mark with which the prompt ends.
		r.expect(f.Open)
	}
	r.think(f.Close)
	r.text.mark()
}

// think reads reasoning, and the mark that ends it.
func (r *reader) think(end string) {
	r.thinking, r.inMarkup = true, false
	stops := []string{end}
	if r.reply.Tools != harmonyTools {
		stops = append(stops, r.openers...)
	}
	for r.until(r.thoughts.write, stops...) {
		if r.accept(end) {
			r.thoughts.mark()
			r.thinking = false
			return
		}
		r.thoughts.write(r.stray((*reader).markedCalls, end))
	}
}

func (r *reader) answer() {
	if r.formatted() {
		// Only JSON goes with tools, and white space before it means nothing.
		if r.held {
			r.space()
			r.expect(r.reply.Tools.lead...)
			r.space()
		}
		if r.at(r.openers...) == "" {
			r.verbatim()
			return
		}
	}

	if r.inMarkup = r.inMarkup && r.called || r.forced(); r.forced() {
		r.text.mark()
	}
	for r.text.write(r.space()); r.accept(r.wrappers...); r.text.write(r.space()) {
		r.text.mark()
	}
	r.bareAnswer()
	dropped := r.wrappers
	for stops := slices.Concat(dropped, r.openers); r.until(r.say, stops...); {
		if r.accept(r.wrappers...) || r.at(r.openers...) == "" && r.accept(dropped...) {
			r.text.mark()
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

// bareAnswer takes an answer that is nothing but an object naming a tool for a call.
func (r *reader) bareAnswer() {
	if len(r.tools) > 0 && !r.reply.Continued && r.at("{", fence) != "" && r.at(r.openers...) == "" {
		r.unread(r.stray((*reader).bareCalls))
	}
}

// verbatim reads the rest of a reply that a format holds, in which nothing is a mark.
func (r *reader) verbatim() {
	// An engine allows these after the reasoning. Any other white space is the format's.
	if r.text.afterMark {
		r.accept("\n\n", "\n")
	}
	r.text.end()
	r.until(r.out.text)
}

func (r *reader) say(text string) {
	r.text.write(text)
	r.inMarkup = r.inMarkup && r.text.afterMark
}
