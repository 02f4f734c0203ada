package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/sdk"
)

// maxKwargs bounds memory: a template's values take far more of it than their JSON does.
const maxKwargs = 1 << 20

// reserved are the names that a client may not set, with those that begin with two underscores.
var reserved = []string{
	"messages", "tools", "add_generation_prompt", "bos_token", "eos_token",
	"raise_exception", "strftime_now", "namespace", "range", "dict", "joiner", "cycler",
}

// Message is one turn. Name may be empty.
type Message struct {
	Role    string
	Content string
	Name    string
}

// Conversation is what a client sent for the template to render.
type Conversation struct {
	Messages []Message
	// Kwargs is chat_template_kwargs: a JSON object of further variables, or empty.
	Kwargs json.RawMessage
	// Continue says that the last message is the start of the assistant's reply.
	// The prompt then ends with its text.
	Continue bool
}

// Prompt renders the conversation and cuts it at the control tokens that the template printed.
// The client's strings stay text, whatever they spell. An error is an [*sdk.Error] of kind Invalid.
func (t *Template) Prompt(c Conversation, m *Markup) (sdk.Prompt, error) {
	if len(c.Messages) == 0 {
		return nil, invalid("messages", "messages must not be empty")
	}
	last := c.Messages[len(c.Messages)-1]
	if c.Continue && last.Role != roleAssistant {
		return nil, invalid("messages", "only a last message from the assistant can be continued")
	}

	size := len(c.Kwargs)
	mask := func(s string) string {
		// Deleting from a string joins what stood on either side, which could spell a token.
		s = m.mask(s, slices.ContainsFunc(t.deleted, func(d string) bool { return strings.Contains(s, d) }))
		size += len(s)
		return s
	}
	messages := messageValues(t.roles.arrange(c.Messages), mask)
	if c.Continue {
		// The template would trim or rewrite the text, so it only gets to show where the text goes.
		messages[len(messages)-1].AsDict().Set("content", jinja.NewString(placeholder))
	}
	vars := variables(messages, !c.Continue, m.bos, m.eos)
	if err := addKwargs(vars, c.Kwargs, mask); err != nil {
		return nil, invalid("chat_template_kwargs", "chat_template_kwargs: "+err.Error())
	}

	text, err := t.render(vars, newBudget(len(messages), size))
	if err != nil {
		return nil, invalid("messages", unmask(err.Error()))
	}
	if c.Continue {
		end := strings.LastIndex(text, placeholder)
		if end < 0 {
			return nil, invalid("messages", "the chat template does not print the assistant's last message")
		}
		text = text[:end] + mask(last.Content)
	}

	prompt := m.Cut(text)
	for i := range prompt {
		prompt[i].Text = unmask(prompt[i].Text)
	}
	return m.withBOS(prompt), nil
}

// variables returns what transformers gives every template.
func variables(messages []jinja.Value, generationPrompt bool, bos, eos string) map[string]jinja.Value {
	return map[string]jinja.Value{
		"messages":              jinja.NewList(messages),
		"tools":                 jinja.None(),
		"documents":             jinja.None(),
		"add_generation_prompt": jinja.NewBool(generationPrompt),
		"bos_token":             jinja.NewString(bos),
		"eos_token":             jinja.NewString(eos),
	}
}

func addKwargs(vars map[string]jinja.Value, raw json.RawMessage, mask func(string) string) error {
	if len(raw) == 0 {
		return nil
	}
	if len(raw) > maxKwargs {
		return fmt.Errorf("larger than %d MiB", maxKwargs>>20)
	}
	kwargs, err := fromJSON(raw, mask)
	if err != nil || kwargs.IsNone() {
		return err
	}
	if !kwargs.IsDict() {
		return errors.New("must be an object")
	}
	for _, name := range kwargs.AsDict().Keys {
		if slices.Contains(reserved, name) || strings.HasPrefix(name, "__") {
			return fmt.Errorf("%q cannot be set", unmask(name))
		}
		vars[name] = kwargs.AsDict().Data[name]
	}
	return nil
}

func invalid(param, message string) error {
	return &sdk.Error{Kind: sdk.Invalid, Param: param, Message: message}
}
