package chat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// The words of a turn that is there only because the template demands one.
const (
	fillerPrompt = "Continue."
	fillerReply  = "OK."
)

// alternation says where a template demands a turn that a client may leave out. Without it the template raises an
// error, or loses text.
type alternation struct {
	// wordsInReply says that the assistant's message may not be empty.
	wordsInReply bool
	// replyAfterResults says that the user may not speak straight after a tool.
	replyAfterResults bool
	// userBetweenReplies says that the assistant may not speak twice running.
	userBetweenReplies bool
	// userBeforeGreeting is for a chat that opens with one reply, which the user answers.
	// userFirst is for any other that the user does not open.
	userBeforeGreeting, userFirst bool
}

// fill adds the turns that the template demands. Each depends on what precedes it and on the next message, so it is in the same place
// when the chat has grown. open says that no new reply follows the last message.
func (a alternation) fill(messages []message, open bool) []message {
	out := make([]message, 0, len(messages)+1)
	prompt, reply := message{role: roleUser, content: fillerPrompt}, message{role: roleAssistant}
	if a.wordsInReply {
		reply.content = fillerReply
	}
	leading := runLength(messages, roleSystem, roleDeveloper)
	out, messages = append(out, messages[:leading]...), messages[leading:]
	if runLength(messages, roleUser) == 0 {
		greets := len(messages) > 1 && len(messages[0].calls) == 0 && messages[1].role == roleUser
		if greets && a.userBeforeGreeting || !greets && a.userFirst {
			out = append(out, prompt)
		}
	}
	previous := ""
	for _, m := range messages {
		switch {
		case previous == roleTool && m.role == roleUser && a.replyAfterResults:
			out = append(out, reply)
		case previous == roleAssistant && m.role == roleAssistant && a.userBetweenReplies:
			out = append(out, prompt)
		}
		if m.role == roleAssistant && len(m.calls) == 0 && strings.TrimSpace(m.content) == "" && a.wordsInReply {
			m.content = fillerReply
		}
		if out = append(out, m); m.role != roleSystem && m.role != roleDeveloper {
			previous = m.role
		}
	}
	if previous == roleAssistant && !open && a.userBetweenReplies {
		out = append(out, prompt)
	}
	return out
}

// probeAlternation turns on each rule that mends a chat which the template spoils. It needs all else to be known.
func (t *Template) probeAlternation(tools []sdk.Tool) alternation {
	r := &rendering{Template: t, markup: NewMarkup(sdk.Vocab{})}
	var a alternation
	if r.setVariables(&sdk.Chat{Tools: tools}) != nil {
		return a
	}
	for _, rule := range []struct {
		on     *bool
		shapes []string
	}{
		{&a.wordsInReply, []string{"ueu"}},
		{&a.replyAfterResults, []string{"uctu"}},
		{&a.userBetweenReplies, []string{"uaau", "uactau"}},
		{&a.userBeforeGreeting, []string{"au", "sau"}},
		{&a.userFirst, []string{"s", "a", "sa", "ct", "sct"}},
	} {
		*rule.on = slices.ContainsFunc(rule.shapes, func(shape string) bool {
			if *rule.on = false; r.takes(a, shape) {
				return false
			}
			*rule.on = true
			return r.takes(a, shape)
		})
	}
	return a
}

// takes reports that the template prints all of a chat, in order. A shape has a letter for each message: the
// initial of its role, c for a call, or e for an empty reply.
func (r *rendering) takes(a alternation, shape string) bool {
	render := func(shape string) (string, error) {
		return r.text(a.fill(r.arranged(PairResults(probeChat(shape), false)), false), true)
	}
	text, err := render(shape)
	if err != nil {
		return false
	}
	// Some templates take the first message for the user's, whatever its role.
	if mistaken := strings.Replace(shape, "a", "u", 1); mistaken != shape {
		if same, err := render(mistaken); err == nil && same == text {
			return false
		}
	}
	rest, found := text, true
	for i := 0; found && i < len(shape); i++ {
		switch word := probeWord(i); shape[i] {
		case 's':
			found = strings.Contains(text, word)
		case 'e':
		default:
			_, rest, found = strings.Cut(rest, word)
		}
	}
	return found
}

var probedTools = []sdk.Tool{{
	Name: probeTool, Description: "Probes.",
	Parameters: []byte(`{"type": "object", "properties": {"key": {"type": "string", "description": "Any."}}, "required": ["key"]}`),
}}

func probeWord(i int) string { return "probe" + strconv.Itoa(i) }

func probeChat(shape string) []sdk.Message {
	messages := make([]sdk.Message, len(shape))
	for i, letter := range shape {
		m := sdk.Message{Role: roleAssistant, Content: []sdk.Part{{Text: probeWord(i)}}}
		switch letter {
		case 's':
			m.Role = roleSystem
		case 'u':
			m.Role = roleUser
		case 't':
			m.Role = roleTool
		case 'c':
			m.Content, m.Calls = nil, []sdk.Call{{ID: "call" + strconv.Itoa(i), Name: probeTool, Arguments: `{"key": "` + probeWord(i) + `"}`}}
		case 'e':
			m.Content = nil
		}
		messages[i] = m
	}
	return messages
}
