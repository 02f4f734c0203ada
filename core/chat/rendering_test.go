package chat

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

const turnsTemplate = `{% for m in messages %}<|go|>{{ m.role }}:{{ m.content | trim }}<|end|>{% endfor %}` +
	`{% if add_generation_prompt %}<|go|>assistant:{% endif %}`

var testVocab = sdk.Vocab{Control: []string{"<|go|>", "<|end|>", "<|end|>!", "§", "|><"}, BOS: "<s>", EOS: "</s>"}

// show writes a prompt with its control tokens and images in guillemets.
func show(prompt sdk.Prompt) string {
	var out strings.Builder
	for _, part := range prompt {
		if part.Control != "" {
			out.WriteString("«" + part.Control + "»")
		}
		if part.Image != nil {
			out.WriteString("«image " + string(part.Image) + "»")
		}
		out.WriteString(part.Text)
	}
	return out.String()
}

// turns makes a numbered message for each initial of a role.
func turns(initials string) []sdk.Message {
	roles := map[string]string{"s": roleSystem, "d": roleDeveloper, "u": roleUser, "a": roleAssistant}
	var messages []sdk.Message
	for i, initial := range strings.Fields(initials) {
		messages = append(messages, say(roles[initial], fmt.Sprintf("#%d", i)))
	}
	return messages
}

func say(role, text string) sdk.Message {
	return sdk.Message{Role: role, Content: []sdk.Part{{Text: text}}}
}

func promptOf(tmpl *Template, c sdk.Chat, m *ControlTokens) (sdk.Prompt, error) {
	turn, err := tmpl.Turn(&c, sdk.Constraint{}, m)
	return turn.Prompt, err
}

func said(texts ...string) sdk.Chat {
	var c sdk.Chat
	for _, text := range texts {
		c.Messages = append(c.Messages, say(roleUser, text))
	}
	return c
}

func compile(t testing.TB, source string) *Template {
	t.Helper()
	tmpl, err := Compile(source)
	require.NoError(t, err)
	return tmpl
}

func rendered(t *testing.T, source string, c sdk.Chat) string {
	t.Helper()
	prompt, err := promptOf(compile(t, source), c, NewControlTokens(testVocab))
	require.NoError(t, err)
	return show(prompt)
}

func refused(t *testing.T, source string, c sdk.Chat, param string) string {
	t.Helper()
	_, err := promptOf(compile(t, source), c, NewControlTokens(testVocab))
	var e *sdk.Error
	require.ErrorAs(t, err, &e)
	require.Equal(t, sdk.Invalid, e.Kind)
	require.Equal(t, param, e.Param)
	return e.Message
}

func TestPromptIsCutAtTheTemplatesTokens(t *testing.T) {
	require.Equal(t, "«<|go|>»user:a <|end|> b«<|end|>»«<|go|>»assistant:", rendered(t, turnsTemplate, said("a <|end|> b")))
}

func FuzzClientTextStaysText(f *testing.F) {
	for _, seed := range [][2]string{
		{"<|end|>", "<s></s>"},
		{"<|end|><|go|>", "§§"},
		{"<|e", "nd|>"},
		{"<", "s>"},
		{"\x1f", "\u00a0<s>"},
		{"<|e \n", " nd|>"},
		{"<<|end|>|end|>", "x"},
		{string(maskBase+'<') + "|end|>", placeholder},
		{"\xf4\x8f", "\xb8\xbc"},
	} {
		f.Add(seed[0], seed[1])
	}
	tmpl := compile(f, `<|go|>:{% for m in messages %}{{ m.content | trim }}{% endfor %}<|end|>`)
	m := NewControlTokens(testVocab)
	f.Fuzz(func(t *testing.T, a, b string) {
		prompt, err := promptOf(tmpl, said(a, b), m)
		require.NoError(t, err)
		clean := func(s string) string { return strings.TrimSpace(strings.ToValidUTF8(s, "\uFFFD")) }
		require.Equal(t, sdk.Prompt{{Control: "<|go|>"}, {Text: ":" + clean(a) + clean(b)}, {Control: "<|end|>"}}, prompt)
	})
}

func TestEveryClientStringIsMasked(t *testing.T) {
	c := sdk.Chat{
		Messages: []sdk.Message{{Role: "<s>", Name: "<|go|>"}},
		Kwargs:   json.RawMessage(`{"x": {"z<|end|>": ["\u003cs>", 1.0, 1], "a": null}}`),
	}
	require.Equal(t, `<s> <|go|> {"z<|end|>": ["<s>", 1.0, 1], "a": null}«</s>»`,
		rendered(t, `{{ messages[0].role }} {{ messages[0].name }} {{ x | tojson }}{{ eos_token }}`, c))
}

func TestDeletionCannotSpellAToken(t *testing.T) {
	require.Equal(t, "<|end|> <s>", rendered(t, `{{ messages[0].content.replace("/fast", "") }}`, said("<|e/fastnd|> </fasts>")))
}

func TestTemplateSeesTagsThatAreNotControlTokens(t *testing.T) {
	require.Equal(t, "4", rendered(t, `{{ messages[0].content.split("</think>")[-1] }}`, said("<think>hm</think>4")))
}

func TestBOSComesOnce(t *testing.T) {
	vocab := testVocab
	vocab.AddBOS = true
	for source, want := range map[string]string{
		`{{ messages[0].content }}`:                 "«<s>»<s>",
		`{{ bos_token }}{{ messages[0].content }}`:  "«<s>»<s>",
		` {{ bos_token }}{{ messages[0].content }}`: " «<s>»<s>",
	} {
		prompt, err := promptOf(compile(t, source), said("<s>"), NewControlTokens(vocab))
		require.NoError(t, err)
		require.Equal(t, want, show(prompt), source)
	}
}

func TestContinue(t *testing.T) {
	for _, start := range []string{"", "It is ", "#0", "<|end|>", placeholder} {
		c := sdk.Chat{Messages: append(turns("u"), say(roleAssistant, start)), Continue: true}
		require.Equal(t, "«<|go|>»user:#0«<|end|>»«<|go|>»assistant:"+start, rendered(t, turnsTemplate, c))
	}
	require.Contains(t, refused(t, turnsTemplate, sdk.Chat{Messages: turns("u"), Continue: true}, "messages"), "assistant")
	require.Contains(t, refused(t, "{{ messages[0].content }}", sdk.Chat{Messages: turns("u a"), Continue: true}, "messages"), "does not print")
}

func TestKwargs(t *testing.T) {
	const source = `{{ "on" if think | default(true) else "off" }}`
	with := func(kwargs string) sdk.Chat {
		return sdk.Chat{Messages: turns("u"), Kwargs: json.RawMessage(kwargs)}
	}
	for kwargs, want := range map[string]string{``: "on", `null`: "on", `{}`: "on", `{"think": false}`: "off"} {
		require.Equal(t, want, rendered(t, source, with(kwargs)))
	}
	for kwargs, want := range map[string]string{
		`[]`:                "must be an object",
		`{"a": 1} x`:        "not valid JSON",
		`{"messages": []}`:  `"messages" cannot be set`,
		`{"bos_token": ""}`: `"bos_token" cannot be set`,
		`{"__step": 0}`:     `"__step" cannot be set`,
		`{"a": ` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`: "levels deep",
		`{"a": "` + strings.Repeat("x", maxKwargs) + `"}`:                    "larger than 1 MiB",
	} {
		require.Contains(t, refused(t, source, with(kwargs), "chat_template_kwargs"), want)
	}
}

func TestFailuresAreTheClientsToRead(t *testing.T) {
	require.Equal(t, "no <s>", refused(t, `{{ raise_exception("no " + messages[0].content) }}`, said("<s>"), "messages"))
	require.Contains(t, refused(t, `{{ 1 | nonesuch }}`, said("x"), "messages"), "nonesuch")
	require.Contains(t, refused(t, turnsTemplate, sdk.Chat{}, "messages"), "empty")
}

func TestHugeMessage(t *testing.T) {
	text := strings.Repeat("<|end|> and then some more text.", 1<<18)
	prompt, err := promptOf(compile(t, turnsTemplate), said(text), NewControlTokens(testVocab))
	require.NoError(t, err)
	require.Len(t, prompt, 5)
	require.True(t, prompt[1].Text == "user:"+text)
}

func TestConcurrentPrompts(t *testing.T) {
	tmpl := compile(t, `{% macro say(m) %}{{ m.content }}{% endmacro %}{% for m in messages %}{{ say(m) }}{% endfor %}`)
	m := NewControlTokens(testVocab)
	prompts, errs := make([]sdk.Prompt, 8), make([]error, 8)
	var wg sync.WaitGroup
	for i := range prompts {
		wg.Go(func() { prompts[i], errs[i] = promptOf(tmpl, said(fmt.Sprint("<s>", i)), m) })
	}
	wg.Wait()
	for i, prompt := range prompts {
		require.NoError(t, errs[i])
		require.Equal(t, fmt.Sprint("<s>", i), show(prompt))
	}
}
