package chat

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/sdk"
)

// message is a turn whose strings are masked.
type message struct {
	role, name, content, reasoning string
	calls                          []call
	callID                         string
}

type call struct {
	id, name  string
	arguments jinja.Value
}

// conversation masks a chat's messages, and puts them in a form that the template prints in full.
func (r *rendering) conversation(chat []sdk.Message) []message {
	a := r.plainTurns
	if len(r.tools) > 0 {
		a = r.toolTurns
	}
	open := r.openAt == len(chat)
	return a.fill(r.arranged(PairResults(chat, open)), open)
}

// arranged is conversation without the filler turns.
func (r *rendering) arranged(chat []sdk.Message) []message {
	messages := make([]message, len(chat))
	ids := callIDs{rendering: r, given: map[string]string{}}
	for i, m := range chat {
		messages[i] = message{role: m.Role, name: r.mask(m.Name), content: r.content(m.Content), reasoning: r.mask(m.Reasoning)}
		if !slices.Contains(knownRoles, m.Role) {
			messages[i].role = r.mask(m.Role)
		}
		if !r.caps.printsCalls && r.formats.Tools != nil || r.caps.ignoresTools() {
			r.inlineToolUse(&messages[i], m.Calls)
			continue
		}
		for n, c := range m.Calls {
			messages[i].calls = append(messages[i].calls, call{ids.ofCall(c, n), r.mask(c.Name), r.arguments(c.Arguments)})
		}
		if m.Role == roleTool {
			messages[i].callID = ids.ofResult(m.CallID)
		}
	}

	// Qwen's templates take a user's turn in this tag for a tool's result, and refuse a chat that has no other.
	first := slices.IndexFunc(chat, func(m sdk.Message) bool { return m.Role == roleUser })
	if first >= 0 && strings.HasPrefix(strings.TrimLeftFunc(messages[first].content, isSpace), "<tool_response>") {
		messages[first].content = strings.Replace(messages[first].content, "<", hide("<"), 1)
	}
	if len(r.tools) > 0 && !r.caps.printsTools {
		messages = slices.Insert(messages, runLength(messages, roleSystem), message{role: roleSystem, content: r.describeTools()})
	}
	if r.caps.oneCall {
		messages = splitCalls(messages)
	}
	return r.roles.arrange(messages)
}

// arguments returns a call's arguments as an object. Text that is not a JSON object is wrapped in one.
func (r *rendering) arguments(raw string) jinja.Value {
	if raw == "" {
		return object()
	}
	if value, err := fromJSON([]byte(raw), r.mask); err == nil && value.IsDict() {
		return value
	}
	return object("arguments", r.mask(raw))
}

// callIDs gives calls the ids that the model expects. Each depends only on what precedes it, so the prefix stays cached.
type callIDs struct {
	*rendering
	given map[string]string
	count int
}

var shortID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)

// ofCall returns the id for the nth call of a message.
func (ids *callIDs) ofCall(c sdk.Call, n int) string {
	if !ids.formats.Tools.Numbered() {
		return ids.ofResult(c.ID)
	}
	// A template that does not print a call's id numbers each message's calls itself.
	if ids.caps.printsIDs {
		n = ids.count
	}
	ids.count++
	ids.given[c.ID] = ids.mask(numberedID(c.Name, n))
	return ids.given[c.ID]
}

func (ids *callIDs) ofResult(id string) string {
	if given, found := ids.given[id]; found {
		return given
	}
	if ids.caps.shortIDs && !shortID.MatchString(id) {
		sum := sha256.Sum256([]byte(id))
		return hex.EncodeToString(sum[:])[:9]
	}
	return ids.mask(id)
}

// splitCalls gives each call a message of its own, followed by its result. The messages are those of [PairResults].
func splitCalls(messages []message) (out []message) {
	for len(messages) > 0 {
		m := messages[0]
		if messages = messages[1:]; len(m.calls) == 0 {
			out = append(out, m)
		}
		for _, c := range m.calls {
			m.calls = []call{c}
			n := min(1, len(messages))
			out, messages = append(append(out, m), messages[:n]...), messages[n:]
			m.content, m.reasoning = "", ""
		}
	}
	return out
}
