package chat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// These are the texts of the turns that are added only because the template demands them.
const (
	fillerPrompt = "Continue."
	fillerReply  = "OK."
)

// alternation says where a template demands a turn that a client may leave out. Without it the template raises an
// error, or loses text.
type alternation struct {
	// wordsInReply says that the assistant's message must not be empty.
	wordsInReply bool
	// replyAfterResults says that a user message must not directly follow a tool result.
	replyAfterResults bool
	// userBetweenReplies says that two assistant messages must not follow each other.
	userBetweenReplies bool
	// userBeforeGreeting says that a user message must come before an opening reply which the user then answers.
	// userFirst says the same of any other chat that does not open with the user.
	userBeforeGreeting, userFirst bool
}

// fill adds the turns that the template demands. Each depends only on what precedes it and on the next message, so it
// stays in place as the chat grows and the prefix stays cached. open says that no new reply follows the last message.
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

// probeAlternation turns on each rule that fixes a chat which the template would refuse or print wrongly. It must run
// after all the other probes.
func (t *Template) probeAlternation(tools []sdk.Tool) alternation {
	r := &rendering{Template: t, controls: NewControlTokens(sdk.Vocab{})}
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
			if *rule.on = false; r.printsAll(a, shape) {
				return false
			}
			*rule.on = true
			return r.printsAll(a, shape)
		})
	}
	return a
}

// printsAll reports whether the template prints all of a chat, in order. A shape has a letter for each message: the
// initial of its role, c for a call, or e for an empty reply.
func (r *rendering) printsAll(a alternation, shape string) bool {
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
