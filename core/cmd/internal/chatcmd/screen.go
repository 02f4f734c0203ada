package chatcmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// screen writes answers to one file, and reasoning and notes to another. All of it goes through [visible].
type screen struct {
	answers, aside io.Writer
	dim            bool
	// open is the file whose last line has not been ended, if there is one.
	open io.Writer
}

func newScreen(answers, aside *os.File) *screen {
	return &screen{answers: answers, aside: aside, dim: term.IsTerminal(int(aside.Fd())) && os.Getenv("NO_COLOR") == ""}
}

func (s *screen) show(d delta) {
	s.write(s.aside, d.Reasoning)
	s.write(s.answers, d.Content)
}

func (s *screen) note(line string) { s.write(s.aside, line+"\n") }

func (s *screen) endLine() {
	if s.open != nil {
		fmt.Fprintln(s.open)
		s.open = nil
	}
}

func (s *screen) write(to io.Writer, text string) {
	if text = visible(text); text == "" {
		return
	}
	if s.open != to {
		s.endLine()
	}
	if s.open = to; strings.HasSuffix(text, "\n") {
		s.open = nil
	}
	if s.dim && to == s.aside {
		text = "\x1b[2m" + text + "\x1b[0m"
	}
	fmt.Fprint(to, text)
}

// visible spells out the characters that would drive a terminal. It does so for a pipe too, which may end at one.
// A carriage return is dropped, since it is nearly always half of a line end.
func visible(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '\r':
		case unicode.IsControl(r) && r != '\n' && r != '\t':
			fmt.Fprintf(&b, `\x%02x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
