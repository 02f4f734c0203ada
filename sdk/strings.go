package sdk

import (
	"strconv"
	"strings"
)

// Text spells the prompt out, for an engine that takes plain text. It leaves out token ids and images.
// Control tokens and the client's text cannot be told apart in it, so never look for them there.
func (p Prompt) Text() string {
	var text strings.Builder
	for _, part := range p {
		text.WriteString(part.Text)
		text.WriteString(part.Control)
	}
	return text.String()
}

func (k ErrorKind) String() string {
	return constantName(int(k), "Internal", "Invalid", "ContextLength", "Unsupported", "Overloaded", "Unavailable", "Crashed")
}

func (r FinishReason) String() string {
	return constantName(int(r), "none", "FinishEOS", "FinishStop", "FinishLength", "FinishCancelled")
}

func constantName(n int, names ...string) string {
	if n < 0 || n >= len(names) {
		return strconv.Itoa(n)
	}
	return names[n]
}
