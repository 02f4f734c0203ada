package chatcmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// screen writes answers to one file, and reasoning and notes to another. All of it goes through [escapeControls].
type screen struct {
	answers, notes io.Writer
	dim            bool
	// open is the file whose last line has not been ended, if there is one.
	open io.Writer
}

func newScreen(answers, notes *os.File) *screen {
	return &screen{answers: answers, notes: notes, dim: term.IsTerminal(int(notes.Fd())) && os.Getenv("NO_COLOR") == ""}
}

func (s *screen) show(d delta) {
	s.write(s.notes, d.Reasoning)
	s.write(s.answers, d.Content)
}

func (s *screen) note(line string) { s.write(s.notes, line+"\n") }

func (s *screen) endLine() {
	if s.open != nil {
		fmt.Fprintln(s.open)
		s.open = nil
	}
}

func (s *screen) write(to io.Writer, text string) {
	if text = escapeControls(text); text == "" {
		return
	}
	if s.open != to {
		s.endLine()
	}
	if s.open = to; strings.HasSuffix(text, "\n") {
		s.open = nil
	}
	if s.dim && to == s.notes {
		text = "\x1b[2m" + text + "\x1b[0m"
	}
	fmt.Fprint(to, text)
}

// escapeControls escapes the characters that could control a terminal. It is used for a pipe too, which may lead to
// one. A carriage return is dropped, since it is nearly always part of a CRLF.
func escapeControls(text string) string {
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
