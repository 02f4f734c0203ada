package explain

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// spell writes a message as a model does. A template writes it so too, once it has changed it.
func spell(m sdk.Message) (text string) {
	if m.Reasoning != "" {
		text = "<think>" + m.Reasoning + "</think>"
	}
	for _, p := range m.Content {
		text += p.Text
	}
	for _, call := range m.Calls {
		text += "<call>" + call.Name + call.Arguments + "</call>"
	}
	return text
}

func assistant(reasoning, text, arguments string) sdk.Message {
	m := sdk.Message{Role: "assistant", Reasoning: reasoning, Content: []sdk.Part{{Text: text}}}
	if arguments != "" {
		m.Calls = []sdk.Call{{Name: "save", Arguments: arguments}}
	}
	return m
}

type template func(sdk.Message) sdk.Message

func faithful(m sdk.Message) sdk.Message { return m }

func compact(m sdk.Message) sdk.Message {
	var arguments any
	_ = json.Unmarshal([]byte(m.Calls[0].Arguments), &arguments)
	data, _ := json.Marshal(arguments)
	return assistant(m.Reasoning, m.Content[0].Text, string(data))
}

func forgetful(m sdk.Message) sdk.Message {
	_, text, inline := strings.Cut(m.Content[0].Text, "</think>")
	if m.Reasoning = ""; inline {
		m.Content = []sdk.Part{{Text: text}}
	}
	return m
}

func engineWith(change template, opening string) *engine {
	e := newEngine()
	e.render = func(c *sdk.Chat) (text string) {
		for _, m := range c.Messages {
			if m.Role == "assistant" {
				m = change(m)
			}
			text += "<" + m.Role + ">" + spell(m) + "</>"
		}
		return text + "<assistant>" + opening
	}
	return e
}

// reply answers a chat, and caches the reply as an engine does. An opaque engine shows neither its prompt nor the model's text.
func (e *engine) reply(c *sdk.Chat, m sdk.Message, opaque bool) {
	prompt, r := e.render(c), Reply{Written: []byte(spell(m)), Message: m, Usage: sdk.Usage{Completion: len(spell(m))/4 + 1}}
	p := e.prompt("", prompt)
	if p.Chat = c; opaque {
		p.Request.Prompt, r.Written = nil, nil
	}
	_, _, entry := e.Explain(p)
	entry.AddReply(r)
	e.cached[""] = append(e.cached[""], prompt+spell(m))
}

func goOn(m sdk.Message) *sdk.Chat {
	c := chatOf(plum, "", lines("pear", 300))
	c.Messages[1] = m
	return c
}

var (
	idea      = lines("idea", 50)
	arguments = fmt.Sprintf(`{"name": "figs", "text": %q}`, fig)
)

func TestAReplyThatComesBack(t *testing.T) {
	call, talkative, thoughtful := assistant("", "", arguments), assistant(idea, fig, arguments), assistant(idea, fig, "")
	inline := assistant("", "<think>"+idea+"</think>"+fig, "")
	for name, c := range map[string]struct {
		written, sent sdk.Message
		template      template
		opening       string
		// where is empty if nothing is lost.
		where string
		lost  int
	}{
		"unchanged":                      {talkative, talkative, faithful, "", "", 0},
		"without its last line break":    {assistant("", fig, ""), assistant("", strings.TrimSpace(fig), ""), faithful, "", "", 0},
		"replaced by another text":       {thoughtful, assistant("", idea, ""), faithful, "", "", 0},
		"replaced by another call":       {call, assistant("", "", `{"name": "none"}`), faithful, "", "", 0},
		"a call in the template's JSON":  {call, call, compact, "", "messages[1].call", len(arguments)},
		"a call in the client's JSON":    {call, compact(call), faithful, "", "messages[1].call", len(arguments)},
		"a call after what was kept":     {talkative, talkative, compact, "", "messages[1].call", len(arguments)},
		"a call without its text":        {assistant("", idea, arguments), call, faithful, "", "messages[1].text", len(arguments)},
		"reasoning the template dropped": {thoughtful, thoughtful, forgetful, "", "messages[1].reasoning", len(fig)},
		"reasoning the client dropped":   {talkative, forgetful(talkative), faithful, "", "messages[1].reasoning", len(fig + arguments)},
		"reasoning within the text":      {inline, inline, forgetful, "", "messages[1].text", len(fig)},
		"without its first line break":   {assistant("", "\n"+fig, ""), assistant("", fig, ""), faithful, "", "messages[1].text", len(fig)},
		"after an opening that is gone":  {call, call, faithful, "<think></think>", "messages[1]", len(arguments)},
	} {
		t.Run(name, func(t *testing.T) {
			e, cause := engineWith(c.template, c.opening), report.Rerendered
			if e.reply(chatOf(plum), c.written, false); c.where == "" {
				cause = report.Extended
			}
			requireMiss(t, e.ask(goOn(c.sent)), cause, c.where, c.lost)
			requireMiss(t, e.ask(goOn(c.sent)), report.Extended, "", 0)
		})
	}
}

func TestAReplyThatIsNotSentBack(t *testing.T) {
	e := engineWith(compact, "")
	e.reply(chatOf(plum), assistant("", "", arguments), false)
	next := chatOf(plum, fig)
	next.Messages[1].Role = "user"
	requireMiss(t, e.ask(next), report.Extended, "", 0)
}

func TestAnEarlierReplyToTheSamePrompt(t *testing.T) {
	e, first := engineWith(faithful, ""), assistant("", "", arguments)
	e.reply(chatOf(plum), first, false)
	e.reply(chatOf(plum), assistant("", "", strings.Repeat(" ", 400)+arguments), false)
	requireMiss(t, e.ask(goOn(first)), report.Extended, "", 0)
}

func TestALostCacheIsNotBlamedOnAReply(t *testing.T) {
	call := assistant("", "", fmt.Sprintf(`{"text": %q}`, fig+fig))
	e := engineWith(compact, "")
	e.reply(chatOf(plum), call, false)
	e.cached, e.loaded = map[string][]string{}, time.Now()
	requireMiss(t, e.ask(goOn(call)), report.Reloaded, "", len(plum))

	e = engineWith(compact, "")
	e.reply(chatOf(plum), call, false)
	e.cached = map[string][]string{}
	requireMiss(t, e.ask(goOn(call)), report.Evicted, "", len(plum+call.Calls[0].Arguments))
}

func TestAReplyOnAnEngineThatHasTheTemplate(t *testing.T) {
	call, thoughtful := assistant("", "", arguments), assistant(idea, fig, "")
	for name, c := range map[string]struct {
		reply    sdk.Message
		template template
		cause    report.Cause
		where    string
		lost     int
	}{
		"unchanged": {call, faithful, report.Extended, "", 0},
		"a call":    {call, compact, report.Rerendered, "messages[1].call", len(arguments)},
		"reasoning": {thoughtful, forgetful, report.Rerendered, "messages[1].reasoning", len(fig)},
	} {
		t.Run(name, func(t *testing.T) {
			e := engineWith(c.template, "")
			e.reply(chatOf(plum), c.reply, true)
			requireMiss(t, e.ask(goOn(c.reply), func(p *Prompt) { p.Request.Prompt = nil }), c.cause, c.where, c.lost)
		})
	}
}
