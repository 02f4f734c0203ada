package chat

import (
	"maps"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/tacho/tacho/core/chat/internal/bounded"
	"github.com/tacho/tacho/core/internal/effort"
)

// caps says what a template can print, and in what form it needs messages and tools. Templates declare none of this, so
// it is found by rendering probes.
type caps struct {
	// typedContent says that text is printed only from a list of parts.
	typedContent             bool
	printsTools, printsCalls bool
	// printsResults matters for a template that prints tools and no calls.
	printsResults bool
	// stringArguments says that a call's arguments must be JSON text, and shortIDs that its id must have 9 characters.
	stringArguments, shortIDs bool
	printsIDs                 bool
	// oneCall says that a message's second call is dropped or refused.
	oneCall bool
	// textOrReasoning says that a message with calls may not have both, and textHidesCalls that one with text loses its calls.
	textOrReasoning, textHidesCalls bool
}

// ignoresTools reports whether the template prints neither tools nor calls.
func (h caps) ignoresTools() bool { return !h.printsTools && !h.printsCalls }

// try renders messages that need no masking.
func (t *Template) try(extra map[string]jinja.Value, messages ...message) (string, error) {
	vars := variables(t.caps.values(messages), messages[len(messages)-1].role != roleAssistant, "", "")
	maps.Copy(vars, extra)
	return t.program.Render(vars, bounded.InputSize{Messages: len(messages)})
}

// withSwitches returns a probe's variables: the named one, and the switches for thinking.
func withSwitches(thinking bool, name string, value jinja.Value) map[string]jinja.Value {
	vars := map[string]jinja.Value{name: value}
	for _, name := range effort.Switches {
		vars[name] = jinja.NewBool(thinking)
	}
	return vars
}

func (t *Template) probeContent() {
	if _, printed := t.probe(roleUser); !printed {
		t.caps.typedContent = true
		_, t.caps.typedContent = t.probe(roleUser)
	}
}

// probeTools finds how the template takes tools.
func (t *Template) probeTools() {
	const name, nineID = probeTool, "probeid01"
	// Some templates print only a call's id, and expect the tool's name to be part of it.
	longID := numberedID(name, 7)
	h := &t.caps
	render := func(messages ...message) string { return t.afterQuestion(true, messages...) }
	h.printsTools = strings.Contains(t.toolsPrompt(), name)

	var asks, result message
	var text string
	for _, shape := range []struct {
		id       string
		asString bool
	}{{longID, false}, {nineID, false}, {longID, true}, {nineID, true}} {
		h.stringArguments, h.shortIDs = shape.asString, shape.id == nineID
		asks = message{role: roleAssistant, calls: []call{{shape.id, name, object("key", "probe_value")}}}
		result = message{role: roleTool, name: name, callID: shape.id, content: "probe_result"}
		text = render(asks, result)
		// A template that expects text prints an object as Python would.
		if h.printsCalls = strings.Contains(text, "probe_value") && !strings.Contains(text, "{'key'"); h.printsCalls {
			break
		}
	}
	if !h.printsCalls {
		h.stringArguments, h.shortIDs, h.printsResults = false, false, strings.Contains(render(message{role: roleAssistant}, result), result.content)
		return
	}

	beforeArguments, _, _ := strings.Cut(text, "probe_value")
	h.printsIDs = strings.Contains(beforeArguments, result.callID)
	both, twice := asks, asks
	both.content = "probe_text"
	h.textHidesCalls = !strings.Contains(render(both, result), "probe_value")
	both.reasoning = "probe_reasoning"
	h.textOrReasoning = render(both, result) == ""
	twice.calls = []call{asks.calls[0], {result.callID, name, object("key", "probe_second")}}
	h.oneCall = !strings.Contains(render(twice, result, result), "probe_second")
}

// values returns messages as the template wants them.
func (h caps) values(messages []message) []jinja.Value {
	values := make([]jinja.Value, len(messages))
	for i, m := range messages {
		if h.textHidesCalls && len(m.calls) > 0 {
			m.content = ""
		}
		if h.textOrReasoning && len(m.calls) > 0 && m.content != "" && m.reasoning != "" {
			m.content, m.reasoning = "", m.reasoning+"\n\n"+m.content
		}
		values[i] = object("role", m.role, "content", m.content)
		fields := values[i].AsDict()
		if h.typedContent {
			fields.Set("content", jinja.NewList([]jinja.Value{object("type", "text", "text", m.content)}))
		}
		if m.name != "" {
			fields.Set("name", jinja.NewString(m.name))
		}
		if m.reasoning != "" {
			// Each template reads one of these.
			for _, key := range []string{"reasoning_content", "thinking", "reasoning"} {
				fields.Set(key, jinja.NewString(m.reasoning))
			}
		}
		if m.role == roleTool {
			fields.Set("tool_call_id", jinja.NewString(m.callID))
		}
		if len(m.calls) > 0 {
			fields.Set("tool_calls", h.callValues(m.calls))
		}
	}
	return values
}

func (h caps) callValues(calls []call) jinja.Value {
	values := make([]jinja.Value, len(calls))
	for i, c := range calls {
		if h.stringArguments {
			// The arguments are encoded anew. The client's own JSON could hide a control token behind escapes, which a
			// template might decode.
			c.arguments = jinja.NewString(toJSON(c.arguments))
		}
		values[i] = object("id", c.id, "type", "function", "function", object("name", c.name, "arguments", c.arguments))
	}
	return jinja.NewList(values)
}
