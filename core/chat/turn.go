package chat

import (
	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// Turn is what an engine needs to write the assistant's next turn, and how to read what it writes.
type Turn struct {
	Prompt sdk.Prompt
	// Constraint enforces the format, the tool choice and strict tools.
	Constraint sdk.Constraint
	// Reasoning has no marks if this reply cannot think. Its Budget is unset.
	Reasoning sdk.Reasoning
	// NewParser is called for each choice.
	NewParser func() *parse.Parser
}

// Turn renders a chat whose answer must have that format, which may be unconstrained.
func (t *Template) Turn(c *sdk.Chat, format sdk.Constraint, m *Markup) (Turn, error) {
	conversation := Conversation{Kwargs: c.Kwargs, Continue: c.Continue}
	for _, message := range c.Messages {
		text := ""
		for _, part := range message.Content {
			if text += part.Text; part.Image != nil || len(c.Tools) > 0 {
				return Turn{}, invalid("messages", "tools and images are not supported")
			}
		}
		conversation.Messages = append(conversation.Messages, Message{Role: message.Role, Name: message.Name, Content: text})
	}
	prompt, err := t.Prompt(conversation, m)
	return Turn{Prompt: prompt, Constraint: format, NewParser: func() *parse.Parser { return &parse.Parser{} }}, err
}

// WithFormats returns the template with the operator's choice of formats. An empty name keeps the one found.
func (t *Template) WithFormats(_, _ string) *Template { return t }

// Formats names the formats in force. A warning says what will not work with this template.
func (t *Template) Formats() (tools, reasoning, warning string) { return "none", "none", "" }
