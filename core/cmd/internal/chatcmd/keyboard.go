package chatcmd

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// keyboard reads messages with line editing and history. The terminal is in raw mode only while it reads, so that
// Ctrl-C is a signal during a reply.
type keyboard struct {
	fd     int
	echo   io.Writer
	input  *pasteWatcher
	editor *term.Terminal
}

func newKeyboard(in *os.File, echo io.Writer) *keyboard {
	k := &keyboard{fd: int(in.Fd()), echo: echo, input: &pasteWatcher{keys: bufio.NewReader(in)}}
	k.editor = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{k.input, echo}, "")
	return k
}

// read returns a message, which goes on past a line end that was pasted. Ctrl-C and Ctrl-D are io.EOF.
func (k *keyboard) read() (string, error) {
	fmt.Fprintln(k.echo)
	cooked, err := term.MakeRaw(k.fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(k.fd, cooked) }()
	if width, height, _ := term.GetSize(k.fd); width > 0 {
		_ = k.editor.SetSize(width, height) // It only writes to the terminal, as ReadLine will.
	}
	k.editor.SetBracketedPasteMode(true)
	defer k.editor.SetBracketedPasteMode(false)
	var lines []string
	for k.editor.SetPrompt("> "); ; k.editor.SetPrompt("  ") {
		line, err := k.editor.ReadLine()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			fmt.Fprint(k.echo, "\r\n")
			return "", err
		}
		if lines = append(lines, line); !k.input.pasting {
			return strings.TrimRight(strings.Join(lines, "\n"), "\n"), nil
		}
	}
}

const pasteBegins, pasteEnds = "\x1b[200~", "\x1b[201~"

// pasteWatcher reads one byte at a time, so that it knows whether the last byte was pasted. The line editor reports a
// paste only for a line in which nothing was typed.
type pasteWatcher struct {
	keys    *bufio.Reader
	last    string
	pasting bool
}

func (w *pasteWatcher) Read(p []byte) (int, error) {
	n, err := w.keys.Read(p[:min(len(p), 1)])
	w.last += string(p[:n])
	if w.last = w.last[max(0, len(w.last)-len(pasteBegins)):]; w.last == pasteBegins || w.last == pasteEnds {
		w.pasting = w.last == pasteBegins
	}
	return n, err
}
