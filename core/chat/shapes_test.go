package chat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardanlabs/jinja"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// shaped makes a chat of a letter for each message, and lists its texts. Beside the roles' initials, c is a call,
// p two calls, and U, A, S and T are empty. A result answers the earliest call that has none.
func shaped(shape string) (messages []sdk.Message, texts, instructions []string) {
	roles := map[string]string{"s": roleSystem, "d": roleDeveloper, "u": roleUser, "t": roleTool}
	var waiting []string
	for i, letter := range strings.Split(shape, "") {
		m, text := sdk.Message{Role: roles[strings.ToLower(letter)]}, fmt.Sprintf("text%d.", i)
		switch m.Role {
		case "":
			m.Role, waiting = roleAssistant, nil
		case roleTool:
			if m.CallID = "lost"; len(waiting) > 0 {
				m.CallID, waiting = waiting[0], waiting[1:]
			}
		default:
			waiting = nil
		}
		for n := range map[string]int{"c": 1, "p": 2}[letter] {
			id := fmt.Sprintf("call_%d_%d", i, n)
			m.Calls = append(m.Calls, sdk.Call{ID: id, Name: probeTool, Arguments: fmt.Sprintf(`{"key": %q}`, text)})
			waiting = append(waiting, id)
		}
		switch {
		case m.Calls != nil:
			texts = append(texts, text)
		case letter != strings.ToLower(letter):
		case strings.Trim(shape[:i+1], "sdS") == "":
			// Where the leading system text goes is the template's choice.
			m.Content, instructions = []sdk.Part{{Text: text}}, append(instructions, text)
		default:
			m.Content, texts = []sdk.Part{{Text: text}}, append(texts, text)
		}
		messages = append(messages, m)
	}
	return messages, texts, instructions
}

// allShapes returns every shape of those letters, up to that length.
func allShapes(letters string, length int) []string {
	shapes := []string{""}
	for i := 0; len(shapes[i]) < length; i++ {
		for _, letter := range letters {
			shapes = append(shapes, shapes[i]+string(letter))
		}
	}
	return shapes[1:]
}

var oddShapes = append(allShapes("suactA", 2), strings.Fields(`U S SU uUu uAu uAAu ucT ucTu uctuctu uptu upttu upttaupttu
	uctctctau uactau uctaau sct sctau sctctu uctsu uctdctu sau saua suasu usaau ctuct utta uctAu duadau ucu ucuau uca`)...)

// takesEveryShape checks that a template prints each text in order, and that a chat's earlier messages stay the same
// when it grows.
func takesEveryShape(t *testing.T, tmpl *Template) {
	controls := NewControlTokens(referenceVocab)
	for _, tools := range [][]sdk.Tool{nil, probedTools} {
		arranged := func(shape string) []jinja.Value {
			r := &rendering{Template: tmpl, controls: controls}
			require.NoError(t, r.setVariables(&sdk.Chat{Tools: tools}))
			messages, _, _ := shaped(shape)
			return r.caps.values(r.conversation(messages))
		}
		for _, shape := range oddShapes {
			about := fmt.Sprintf("%s with %d tools", shape, len(tools))
			messages, texts, instructions := shaped(shape)
			prompt, err := promptOf(tmpl, sdk.Chat{Messages: messages, Tools: tools}, controls)
			require.NoError(t, err, about)
			for _, text := range instructions {
				require.Contains(t, flat(prompt), text, about)
			}
			if tmpl.formats.Tools != nil || !strings.ContainsAny(shape, "cp") {
				require.Regexp(t, "(?s)"+strings.Join(texts, ".*"), flat(prompt), about)
			}

			// A greeting needs no turn before it, though the request for one may. Some templates move the system text themselves.
			if strings.Trim(shape, "sS") == "" || tmpl.roles.system != tmpl.roles.systemBeforeReply {
				continue
			}
			before := arranged(shape)
			for _, more := range []string{"au", "auctu", "ct"} {
				after := arranged(shape + more)[:len(before)]
				require.Equal(t, toJSON(jinja.NewList(before)), toJSON(jinja.NewList(after)), "%s, and then %s", about, more)
			}
		}
	}
}

func TestTemplatesTakeEveryShape(t *testing.T) {
	eachKnownTemplate(t, func(t *testing.T, _ string, tmpl *Template) { takesEveryShape(t, tmpl) })
}

func TestStrictTemplatesTakeEveryShape(t *testing.T) {
	for name, check := range map[string]string{
		"alternation, but for calls": `{% for m in messages if m.role in ["user", "assistant"] and not m.tool_calls %}` +
			`{% if m.role != loop.cycle("user", "assistant") %}{{ raise_exception("alternate") }}{% endif %}{% endfor %}`,
		"no empty reply": `{% for m in messages if m.role == "assistant" and not m.tool_calls and not m.content %}` +
			`{{ raise_exception("empty") }}{% endfor %}`,
		"a user's turn": `{% if "user" not in messages | map(attribute="role") | list %}{{ raise_exception("no query") }}{% endif %}`,
		"a call for each result": `{% for m in messages if m.role == "tool" %}{% if not messages | selectattr("tool_calls") | list %}` +
			`{{ raise_exception("no call") }}{% endif %}{% endfor %}`,
	} {
		t.Run(name, func(t *testing.T) { takesEveryShape(t, compile(t, check+toolTemplate(hermesCall))) })
	}
}

func TestTemplatesTakeAwkwardChats(t *testing.T) {
	chatOf := func(shape string, change func(c *sdk.Chat)) sdk.Chat {
		c := sdk.Chat{Tools: probedTools}
		c.Messages, _, _ = shaped(shape)
		change(&c)
		return c
	}
	withSchema := func(schema string) sdk.Chat {
		return chatOf("suct", func(c *sdk.Chat) {
			c.Tools = []sdk.Tool{{Name: probeTool, Description: "Probes.", Parameters: []byte(schema)}}
		})
	}
	chats := map[string]sdk.Chat{
		"no properties":        withSchema(`{"type": "object"}`),
		"a nullable type":      withSchema(`{"type": "object", "properties": {"key": {"type": ["string", "null"]}}}`),
		"a tuple":              withSchema(`{"type": "object", "properties": {"key": {"type": "array", "items": [{"type": "string"}]}}}`),
		"text beside a call":   chatOf("suct", func(c *sdk.Chat) { c.Messages[2].Content = []sdk.Part{{Text: "Looking."}} }),
		"only a tagged result": chatOf("suct", func(c *sdk.Chat) { c.Messages[1] = say(roleUser, "<tool_response>\n7\n</tool_response>") }),
	}
	eachKnownTemplate(t, func(t *testing.T, _ string, tmpl *Template) {
		for name, c := range chats {
			prompt, err := promptOf(tmpl, c, NewControlTokens(referenceVocab))
			require.NoError(t, err, name)
			require.Contains(t, flat(prompt), "Probes.", name)
			require.Regexp(t, "(?s)text2.*text3", flat(prompt), name)
		}
	})
}

func TestToolsThatATemplateFailsOnAreDescribed(t *testing.T) {
	const walks = `{% for t in tools or [] %}{% for key, _ in t.function.parameters.properties.items() %}{{ key }}{% endfor %}{% endfor %}`
	c := toolLoop()
	require.NotContains(t, rendered(t, walks+toolTemplate(coderCall), c), "# Tools")
	c.Tools[0].Parameters = []byte(`{"type": "object"}`)
	require.Regexp(t, `(?s)# Tools.*"name": "f".*<function=function_name>.*<function=f>`, rendered(t, walks+toolTemplate(coderCall), c))
}

func TestTextNeverHidesACall(t *testing.T) {
	c := toolLoop()
	c.Messages[1].Content = []sdk.Part{{Text: "Looking."}}
	require.Contains(t, rendered(t, toolTemplate(hermesCall), c), "Looking.<tool_call>")
	require.Contains(t, rendered(t, toolTemplate(`{% if not m.content %}`+hermesCall+`{% endif %}`), c), "assistant:<tool_call>")
}

func TestATaggedResultCountsAsTheFirstUserTurn(t *testing.T) {
	const source = `{% for m in messages if not (m.content | trim).startswith("<tool_response>") %}{{ m.content }}` +
		`{% else %}{{ raise_exception("no query") }}{% endfor %}`
	const result = "\n<tool_response>7</tool_response>"
	require.Equal(t, result, rendered(t, source, said(result)))
}
