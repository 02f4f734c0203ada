package server

import (
	"regexp"

	"github.com/tacho/tacho/sdk"
)

// turnsWording is how chat templates, and Mistral's tokenizer, refuse the order of a chat's turns.
var turnsWording = regexp.MustCompile(`(?i)roles must alternate|no user query|first user message|` +
	`unexpected role|expected last role|assistant message must have`)

// alternating returns the chat as the strictest templates want it: the user speaks first, and then each side in turn.
// Calls and their results are part of the assistant's turn, which ends in words.
func alternating(chat *sdk.Chat) (_ *sdk.Chat, changed bool) {
	n, edited := leading(chat.Messages, instructs), *chat
	edited.Messages = chat.Messages[:n:n]
	add := func(role, text string) {
		edited.Messages, changed = append(edited.Messages, sdk.Message{Role: role, Content: []sdk.Part{{Text: text}}}), true
	}
	const prompt, reply = "Continue.", "OK."
	previous := "assistant"
	for rest := chat.Messages[n:]; len(rest) > 0; rest = rest[n:] {
		m := rest[0]
		if n = max(1, leading(rest, func(m sdk.Message) bool { return m.Role == "user" })); n > 1 {
			m, changed = merged("user", rest[:n]), true
		}
		if previous == "assistant" && m.Role == "assistant" {
			add("user", prompt)
		} else if previous == "tool" && m.Role == "user" {
			add("assistant", reply)
		}
		if previous = m.Role; m.Role == "assistant" && len(m.Content)+len(m.Calls) == 0 && (len(rest) > 1 || !chat.Continue) {
			add("assistant", reply)
		} else {
			edited.Messages = append(edited.Messages, m)
		}
	}
	if previous == "assistant" && !chat.Continue && !chat.NoGenerationPrompt {
		add("user", prompt)
	}
	return &edited, changed
}
