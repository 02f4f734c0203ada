package launch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/hashicorp/go-hclog"
)

const maxLineBytes = 16 << 10

// lineWriter hands on lines without their ends, and a longer one than maxLineBytes in pieces.
type lineWriter struct {
	take    func(line []byte)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		line, whole := bytes.CutSuffix(line, []byte("\n"))
		for piece := range slices.Chunk(line, maxLineBytes) {
			if len(w.partial)+len(piece) > maxLineBytes {
				w.flush()
			}
			w.partial = append(w.partial, piece...)
		}
		if whole {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.take(w.partial)
		w.partial = w.partial[:0]
	}
}

// output takes what an engine prints to a Command's Log and Stderr, a line at a time.
type output struct {
	mu  sync.Mutex
	log hclog.Logger
	raw io.Writer
	// plain is the level of a line that is not JSON.
	plain hclog.Level
}

func newOutput(c Command) *output {
	return &output{log: cmp.Or(c.Log, hclog.NewNullLogger()), raw: cmp.Or(c.Stderr, io.Discard), plain: hclog.Debug}
}

func (o *output) line(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = o.raw.Write(append(line, '\n'))
	if line[0] == '{' && o.logEntry(line) {
		return
	}
	// A Go program's dump may be so long that its cause is not among the last lines.
	if bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: ")) {
		o.plain = hclog.Error
	}
	if o.plain >= o.log.GetLevel() {
		o.log.Log(o.plain, printable(string(line)))
	}
}

// logEntry logs a line in hclog's JSON, and reports whether it is one.
func (o *output) logEntry(line []byte) bool {
	var entry map[string]any
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&entry) != nil {
		return false
	}
	message, ok := entry["@message"].(string)
	level := hclog.LevelFromString(fmt.Sprint(entry["@level"]))
	if !ok || level < hclog.Trace || level > hclog.Error {
		return false
	}
	var fields []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if key != "" && key[0] != '@' {
			fields = append(fields, printable(key), fmt.Sprint(entry[key])) // hclog escapes a value itself.
		}
	}
	o.log.Log(level, printable(message), fields...)
	return true
}

// printable escapes the characters that could forge a line of the log, or control a terminal.
func printable(text string) string {
	var out []byte
	for _, r := range text {
		if r == '\t' || strconv.IsPrint(r) {
			out = append(out, string(r)...)
		} else {
			quoted := strconv.QuoteRune(r)
			out = append(out, quoted[1:len(quoted)-1]...)
		}
	}
	return string(out)
}
