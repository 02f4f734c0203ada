package chat

import (
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

const probeTool, probeQuestion = "probe_tool", "probe_question"

// withTools renders a question and the messages, with one tool. It returns "" if the template fails.
func (t *Template) withTools(thinking bool, messages ...message) string {
	tools, _ := toolValues(probedTools, unchanged)
	vars := withSwitches(thinking, "tools", jinja.NewList(tools))
	text, _ := t.try(vars, append([]message{{role: roleUser, content: probeQuestion}}, messages...)...)
	return text
}

func (t *Template) toolsPrompt() string { return t.withTools(true) }

func (t *Template) afterQuestion(thinking bool, messages ...message) string {
	_, text, _ := strings.Cut(t.withTools(thinking, messages...), probeQuestion)
	return text
}

// deriveFormats finds how the template's model writes reasoning and calls.
func (t *Template) deriveFormats() parse.Formats {
	probed := parse.Template{Source: t.source, Reply: t.reply, Prompt: func(thinking bool) string { return t.afterQuestion(thinking) }}
	if t.caps.printsTools {
		probed.ToolsPrompt = t.toolsPrompt()
	}
	return parse.Derive(probed)
}

// reply returns what the template prints after the question, for a chat that ends with that assistant message.
func (t *Template) reply(sent sdk.Message) string {
	m := message{role: roleAssistant, reasoning: sent.Reasoning}
	for _, part := range sent.Content {
		m.content += part.Text
	}
	for _, c := range sent.Calls {
		arguments, _ := fromJSON([]byte(c.Arguments), unchanged)
		m.calls = append(m.calls, call{c.ID, c.Name, arguments})
	}
	text := t.afterQuestion(true, m)
	// Some templates print only a call's id, and expect the tool's name to be part of it.
	if len(m.calls) > 0 && !strings.Contains(text, m.calls[0].name) {
		for i, c := range m.calls {
			m.calls[i].id = numberedID(c.name, i)
		}
		return t.afterQuestion(true, m)
	}
	return text
}

func numberedID(name string, n int) string { return fmt.Sprintf("functions.%s:%d", name, n) }
