package server

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// role turns "developer" into "system", except for a server that checks itself whether its template has that role.
func (k *kind) role(m sdk.Message) string {
	if m.Role == "developer" && k != tacho && k != llama {
		return "system"
	}
	return m.Role
}

func instructs(m sdk.Message) bool { return m.Role == "system" || m.Role == "developer" }

// leading counts the first messages that meet a condition.
func leading(messages []sdk.Message, meets func(sdk.Message) bool) (n int) {
	for n < len(messages) && meets(messages[n]) {
		n++
	}
	return n
}

// turns merges the leading system messages, as many templates refuse or lose a second one. Tacho does that itself.
func (k *kind) turns(chat *sdk.Chat) []sdk.Message {
	messages := chat.Messages
	if n := leading(messages, instructs); n > 1 && k != tacho {
		return append([]sdk.Message{merged(messages[0].Role, messages[:n])}, messages[n:]...)
	}
	return messages
}

// lateSystemAsUser merges each later system message into the user's turn. It is not moved to the front, which would
// spoil the cached prefix.
func lateSystemAsUser(chat *sdk.Chat) (_ *sdk.Chat, changed bool) {
	n, edited := leading(chat.Messages, instructs), *chat
	edited.Messages = slices.Clone(chat.Messages[:n])
	for rest := chat.Messages[n:]; len(rest) > 0; rest = rest[n:] {
		n = max(1, leading(rest, func(m sdk.Message) bool { return instructs(m) || m.Role == "user" }))
		if slices.ContainsFunc(rest[:n], instructs) {
			edited.Messages, changed = append(edited.Messages, merged("user", rest[:n])), true
		} else {
			edited.Messages = append(edited.Messages, rest[:n]...)
		}
	}
	return &edited, changed
}

func merged(role string, messages []sdk.Message) sdk.Message {
	var (
		parts []sdk.Part
		texts []string
	)
	endText := func() {
		if len(texts) > 0 {
			parts, texts = append(parts, sdk.Part{Text: strings.Join(texts, "\n\n")}), nil
		}
	}
	for _, m := range messages {
		for _, part := range m.Content {
			if part.Image == nil {
				texts = append(texts, part.Text)
			} else {
				endText()
				parts = append(parts, part)
			}
		}
	}
	endText()
	return sdk.Message{Role: role, Content: parts}
}
