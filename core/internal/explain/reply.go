package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"sort"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// Reply is the reply to a prompt that had a single choice.
type Reply struct {
	// Written is the model's own text, with its markers. It is nil if the engine parsed the reply itself.
	Written []byte
	// Message is what the client got.
	Message sdk.Message
	Usage   sdk.Usage
}

// A reply's sections, in the order in which a model writes them.
const (
	reasoningSection = iota
	textSection
	callSection
)

var sectionNames = [...]string{".reasoning", ".text", ".call"}

// pastReply is all that is kept of a reply.
type pastReply struct {
	sections [3]section
	// opaque says that the model's own text is not known.
	opaque bool
}

type section struct {
	// content is the hash of what a client sends back, or 0 if the reply has no such section.
	content uint64
	tokens  int
	// written is the hash of the model's text up to end, where the section ends.
	written uint64
	end     int
}

// sectionsOf returns a message's sections, without what clients do not preserve: the white space around a text, and the
// formatting of a call's JSON.
func sectionsOf(m sdk.Message) (sections [3]string) {
	var text, calls strings.Builder
	for _, p := range m.Content {
		text.WriteString(p.Text)
	}
	for _, call := range m.Calls {
		var arguments any = call.Arguments
		_ = json.Unmarshal([]byte(call.Arguments), &arguments) // What is no JSON stays a string.
		canonical, _ := json.Marshal(arguments)
		fmt.Fprintf(&calls, "%s\x00%s\x00", call.Name, canonical)
	}
	return [3]string{strings.TrimSpace(m.Reasoning), strings.TrimSpace(text.String()), calls.String()}
}

func newPastReply(r Reply) pastReply {
	a, sections := pastReply{opaque: r.Written == nil}, sectionsOf(r.Message)
	written, end := bytes.TrimRight(r.Written, " \t\r\n"), 0
	var sizes [3]int
	for i, content := range sections {
		if content == "" {
			continue
		}
		start := end
		if at := bytes.Index(written[end:], []byte(content)); i == callSection || i == textSection && sections[callSection] == "" {
			end = len(written)
		} else if at >= 0 {
			end += at + len(content)
		}
		a.sections[i] = section{content: maphash.String(seed, content), written: maphash.Bytes(seed, written[:end]), end: end}
		if sizes[i] = end - start; a.opaque {
			sizes[i] = len(content)
		}
	}
	// A reply's last token is never computed.
	left := max(r.Usage.Completion-1, 0)
	for i := range a.sections {
		tokens := left * sizes[i] / max(sum(sizes[i:]), 1)
		if i == reasoningSection {
			tokens = min(r.Usage.Reasoning.Or(tokens), left)
		}
		a.sections[i].tokens, left = tokens, left-tokens
	}
	return a
}

func sum(sizes []int) (total int) {
	for _, n := range sizes {
		total += n
	}
	return total
}

// maxReplies is how many replies are kept for a prompt that is sent again and again.
const maxReplies = 4

// Entry is a prompt in a history.
type Entry struct {
	prompt *pastPrompt
	// before are the replies that the same prompt got earlier. The client may continue from any of them.
	before []pastReply
}

// AddReply stores the prompt's reply.
func (e Entry) AddReply(r Reply) {
	e.prompt.replies.Store(new(append([]pastReply{newPastReply(r)}, e.before[:min(len(e.before), maxReplies-1)]...)))
}

func (e *pastPrompt) allReplies() []pastReply {
	if replies := e.replies.Load(); replies != nil {
		return *replies
	}
	return nil
}

// rerendered counts the tokens of an earlier reply that came back in this prompt in another form, and so were computed
// again. It also names the section in which the two forms first differ.
func (s *newPrompt) rerendered(l overlap, chat *sdk.Chat, cached int) (lost int, where string) {
	if chat == nil || l.messages == 0 || l.messages >= len(chat.Messages) || chat.Messages[l.messages].Role != "assistant" {
		return 0, ""
	}
	sent, rest, replies := sectionsOf(chat.Messages[l.messages]), s.text[l.prefix:], l.allReplies()
	whole := l.prefix == l.size()
	if whole && slices.ContainsFunc(replies, func(a pastReply) bool { return !a.opaque && a.firstChange(rest) < 0 }) {
		return 0, ""
	}
	i := slices.IndexFunc(replies, func(a pastReply) bool { return a.has(textSection, sent) || a.has(callSection, sent) })
	if i < 0 {
		return 0, ""
	}
	a, end, first := replies[i], l.tokens, -1
	for i, section := range a.sections {
		if end += section.tokens; first < 0 && section.content != 0 && end > cached {
			first = i
		}
		lost += max(min(a.tokensBack(i, sent, rest), end-cached), 0)
	}
	switch {
	case a.opaque && (lost <= cacheBlock || first == textSection && a.sections[callSection].content == 0):
		// Only the counts suggest a change here, and plain text cannot be rendered in another form.
		return 0, ""
	case a.opaque:
	case whole:
		first = a.firstChange(rest)
	case a.sections[reasoningSection].content == 0:
		// The template opens a new reply in one way, and an old one in another.
		first = -1
	}
	if where = s.parts[len(s.parts)-len(chat.Messages)+l.messages].name; first >= 0 {
		where += sectionNames[first]
	}
	return lost, where
}

func (a pastReply) has(i int, sent [3]string) bool {
	return sent[i] != "" && a.sections[i].content == maphash.String(seed, sent[i])
}

// firstChange returns the first section that the rendered text does not have as the model wrote it, or -1.
func (a pastReply) firstChange(rendered []byte) int {
	return slices.IndexFunc(a.sections[:], func(s section) bool {
		return s.content != 0 && (s.end > len(rendered) || maphash.Bytes(seed, rendered[:s.end]) != s.written)
	})
}

// tokensBack estimates how much of a section is in the prompt. What the client or the template dropped is not computed again.
func (a pastReply) tokensBack(i int, sent [3]string, rendered []byte) int {
	switch {
	case !a.has(i, sent), i == reasoningSection && a.opaque:
		return 0
	case i == callSection, a.opaque:
		return a.sections[i].tokens
	}
	// A template that finds reasoning inside a text keeps only what follows it.
	content := []byte(sent[i])
	dropped := sort.Search(len(content), func(n int) bool { return bytes.Contains(rendered, content[n:]) })
	return a.sections[i].tokens * (len(content) - dropped) / len(content)
}
