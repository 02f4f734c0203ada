package explain

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// OwnTokens is the longest cache hit that the prompt's own past explains, in an engine that other scopes share.
// It is exact for a prompt that repeats an earlier one or goes on from it, and otherwise estimated from the bytes.
func OwnTokens(p Prompt) (most int) {
	s := newSubject(draw(p.Request, p.Chat, p.Places))
	whole := s.whole()
	for _, e := range p.Past {
		if slices.Contains(e.wholes, whole) {
			return p.Usage.Prompt
		} else if e.settings() != s.settings() {
			continue
		}
		switch l := s.prefixWith(e); {
		case l.prefix == 0:
		case l.prefix < e.size():
			most = max(most, s.mostTokens(l, p.Usage.Prompt))
		case e.repliedIn(s, p.Chat):
			most = max(most, e.tokens+e.reply.tokens)
		default:
			most = max(most, e.tokens)
		}
	}
	return most
}

// mostTokens bounds the tokens in the prefix that a prompt of that many shares with a part of an earlier one.
func (s *subject) mostTokens(l likeness, tokens int) int {
	// The template's own opening is in the tokens, and not in the text.
	const opening = 64
	// They differ somewhere in the next chunk.
	shared := min(int(l.chunks[l.leading].end), int(s.chunks[min(l.leading, len(s.chunks)-1)].end))
	estimate := l.tokensIn(shared) + l.tokensIn(min(shared, l.size()-shared))/2 + opening
	// Only a repeated prompt is cached up to its last token.
	return min(estimate, l.tokens-(l.size()-shared)/sparse, tokens-(len(s.text)-shared)/sparse-2)
}

// settings stands for all that shapes a prompt and is not in its text.
func (o *outline) settings() (sum uint64) {
	for _, p := range o.parts[:min(len(o.parts), chatSettings)] {
		if p.setting {
			sum = maphash.Comparable(seed, [2]uint64{sum, p.hash})
		}
	}
	return sum
}

func (s *subject) whole() uint64 {
	return maphash.Comparable(seed, [2]uint64{s.settings(), maphash.Bytes(seed, s.text)})
}

// wholes lists the prompts that one stands for, the latest first.
func wholes(s *subject, superseded []*earlier) []uint64 {
	const most = 64
	all := []uint64{s.whole()}
	for _, e := range superseded {
		for _, whole := range e.wholes {
			if len(all) < most && !slices.Contains(all, whole) {
				all = append(all, whole)
			}
		}
	}
	return all
}

// reply is what is kept of one, which stays in the engine's cache behind its prompt.
type reply struct {
	tokens, bytes int
	hash          uint64
}

func replyOf(p Prompt) reply {
	if p.Chat != nil {
		return reply{tokens: p.Usage.Completion, hash: gist(p.Reply)}
	}
	text := textOf(p.Reply)
	return reply{p.Usage.Completion, len(text), maphash.String(seed, text)}
}

// gist hashes what clients keep of a reply. They trim its text, and write its calls' arguments anew.
func gist(m sdk.Message) uint64 {
	pieces := []string{m.Role, strings.TrimSpace(m.Reasoning), strings.TrimSpace(textOf(m))}
	for _, call := range m.Calls {
		pieces = append(pieces, call.Name)
	}
	return maphash.String(seed, strings.Join(pieces, "\x00"))
}

func textOf(m sdk.Message) string {
	var text strings.Builder
	for _, part := range m.Content {
		text.WriteString(part.Text)
	}
	return text.String()
}

// repliedIn reports that a prompt which begins with this one goes on with its reply.
func (e *earlier) repliedIn(s *subject, chat *sdk.Chat) bool {
	if chat != nil {
		next := len(e.parts) - chatSettings
		return next >= 0 && next < len(chat.Messages) && gist(chat.Messages[next]) == e.reply.hash
	}
	rest := s.text[e.size():]
	return e.reply.bytes > 0 && e.reply.bytes <= len(rest) && maphash.Bytes(seed, rest[:e.reply.bytes]) == e.reply.hash
}
