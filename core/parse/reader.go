package parse

import (
	"slices"
	"strings"
)

// reader reads a reply from its start to its end.
type reader struct {
	*Plan
	input
	out            output
	text, thoughts prose
	thinking       bool
	called         bool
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
	if r.until(r.thoughts.write, end) {
		r.accept(end)
		r.thoughts.mark()
		r.thinking = false
	}
}

func (r *reader) answer() {
	if r.formatted() {
		// Only JSON goes with tools, and white space before it means nothing.
		if r.held {
			r.space()
		}
		if r.at(r.openers...) == "" {
			r.verbatim()
			return
		}
	}

	var wrappers []string
	if f := r.reply.Reasoning; f != nil {
		wrappers = f.wrappers
	}
	stops := slices.Concat(r.openers, wrappers)
	if r.inMarkup = r.forced(); r.forced() {
		r.text.mark()
	}
	for r.until(r.say, stops...) {
		if r.at(r.openers...) == "" {
			r.accept(stops...)
			r.text.mark()
			continue
		}
		first := !r.called
		if r.calls(); first && r.called {
			// A model that garbles a call may close it late.
			stops = append(stops, r.reply.Tools.closers()...)
		}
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

func (f *ToolFormat) closers() []string {
	return slices.DeleteFunc(slices.Concat(f.end, f.close), func(mark string) bool { return !strings.HasPrefix(mark, "<") })
}
