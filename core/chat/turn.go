package chat

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// Turn is what an engine needs to write the assistant's next turn, and how to read what it writes.
type Turn struct {
	Prompt sdk.Prompt
	// Constraint enforces the format, the tool choice and strict tools.
	Constraint sdk.Constraint
	// Reasoning has no markers if this reply cannot think. Its Budget is unset.
	Reasoning sdk.Reasoning
	// NewParser is called for each choice.
	NewParser func() *parse.Parser
}

// Turn renders a chat whose answer must have that format, which may be unconstrained. The prompt is cut at the
// control tokens that the template printed, and the client's strings stay text whatever they spell.
// An error is an [*sdk.Error].
func (t *Template) Turn(c *sdk.Chat, format sdk.Constraint, m *ControlTokens) (Turn, error) {
	if len(c.Messages) == 0 {
		return Turn{}, invalid("messages", "messages must not be empty")
	}
	r := &rendering{Template: t, controls: m}
	text, start, err := r.renderChat(c)
	if err != nil && len(c.Tools) > 0 && t.caps.printsTools {
		// A template that walks schemas fails on some valid ones, such as a nullable type. The tools are then described
		// in a system message instead.
		described := *t
		described.caps.printsTools = false
		r = &rendering{Template: &described, controls: m}
		text, start, err = r.renderChat(c)
	}
	if err != nil {
		return Turn{}, err
	}

	plan, err := parse.Reply{
		Formats: t.formats, Start: start, Continued: c.Continue, NoThinking: r.noThinking,
		Offered: c.Tools, Choice: c.ToolChoice, Format: format, CallConstraints: t.callConstraints,
	}.Plan()
	if err != nil {
		return Turn{}, err
	}
	turn := Turn{Constraint: plan.Constraint, Reasoning: plan.Reasoning, NewParser: plan.NewParser}
	for _, marker := range plan.Markers {
		for _, part := range m.Cut(marker) {
			if part.Control != "" && !slices.Contains(turn.Constraint.Controls, part.Control) {
				turn.Constraint.Controls = append(turn.Constraint.Controls, part.Control)
			}
		}
	}
	turn.Prompt, err = r.prompt(text + plan.PromptSuffix)
	return turn, err
}

// renderChat renders a chat, and returns the part of a reply in which the model then begins.
func (r *rendering) renderChat(c *sdk.Chat) (string, parse.Start, error) {
	if err := r.setVariables(c); err != nil {
		return "", 0, err
	}
	if c.Continue {
		return r.continueReply(c)
	}
	return r.startReply(c)
}

// startReply renders a chat up to the start of a new reply.
func (r *rendering) startReply(c *sdk.Chat) (string, parse.Start, error) {
	text, err := r.text(r.conversation(c.Messages), !c.NoGenerationPrompt)
	return r.formats.Tools.TrimReplyPrefix(text), r.formats.Reasoning.StartAfter(text), err
}

// continueReply renders a chat up to the end of its last message, which the model continues.
func (r *rendering) continueReply(c *sdk.Chat) (string, parse.Start, error) {
	earlier, last := c.Messages[:len(c.Messages)-1], c.Messages[len(c.Messages)-1]
	if last.Role != roleAssistant {
		return "", 0, invalid("messages", "only a last message from the assistant can be continued")
	}
	if len(last.Calls) > 0 {
		return "", 0, invalid("messages", "a message with tool calls cannot be continued")
	}
	f, own := r.formats.Reasoning, r.content(last.Content)

	// Templates close or drop the reasoning that they are given, so one that is under way follows the generation prompt.
	inline := f != nil && strings.HasPrefix(strings.TrimSpace(unmask(own)), f.Open)
	if len(earlier) > 0 && (inline || f != nil && own == "" && last.Reasoning != "") {
		start := parse.InReasoning
		if !inline {
			own = f.Open + f.Pad + r.mask(last.Reasoning)
		} else if strings.Contains(unmask(own), f.Close) {
			start = parse.InAnswer
		}
		text, err := r.text(r.conversation(earlier), true)
		return f.Rewind(text) + own, start, err
	}

	// The template would trim or rewrite the text, so it renders a placeholder, which only shows where the text goes.
	last.Content = nil
	messages := r.conversation(append(slices.Clip(earlier), last))
	messages[len(messages)-1].content = placeholder
	text, err := r.text(messages, false)
	if err != nil {
		return "", 0, err
	}
	end := strings.LastIndex(text, placeholder)
	if end < 0 {
		return "", 0, invalid("messages", "the chat template does not print the assistant's last message")
	}
	if own == "" {
		return text[:end], f.StartAfter(text[:end]), nil
	}
	return text[:end] + own, parse.InAnswer, nil
}

// WithFormats returns the template with the operator's choice of formats. An empty name keeps the one found.
func (t *Template) WithFormats(tools, reasoning string) *Template {
	chosen := *t
	chosen.formats = t.formats.With(tools, reasoning)
	return &chosen
}

// For returns the template for an engine with those abilities.
func (t *Template) For(engine sdk.Abilities) *Template {
	chosen := *t
	chosen.callConstraints = engine.Constraints && engine.CallConstraints
	return &chosen
}

// Formats names the formats in force. A warning says what will not work with this template.
func (t *Template) Formats() (tools, reasoning, warning string) {
	if t.formats.Tools == nil {
		warning = "no parser reads this model's tool calls, so they arrive as text; set tool_parser if one of its formats fits"
	}
	return t.formats.Tools.Name(), t.formats.Reasoning.Name(), warning
}

func invalid(param, message string) error {
	return &sdk.Error{Kind: sdk.Invalid, Param: param, Message: message}
}
