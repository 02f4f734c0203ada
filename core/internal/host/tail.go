package host

import (
	"bytes"
	"sync"
)

const tailBytes = 16 << 10

// tail is a writer that keeps the last lines.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if excess := len(t.text) - tailBytes; excess > 0 {
		t.text = t.text[excess:]
	}
	return len(p), nil
}

// String leaves out structured log lines, which are in the log already.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var kept []byte
	for line := range bytes.Lines(t.text) {
		if !bytes.HasPrefix(line, []byte(`{"@`)) {
			kept = append(kept, line...)
		}
	}
	return string(bytes.TrimSpace(kept))
}
