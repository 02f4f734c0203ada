package integration

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// parrotDistance is how far back the parrot reads. See testmodel.WriteParrot.
const parrotDistance = 2048

// parrot is the ggml engine on a model that tries to write what a test chooses, a byte to a token. Unlike a canned one,
// its reply passes through the real sampler and grammar. If those refuse a byte, it writes another instead and goes on.
type parrot struct{ *server }

// serveParrot takes a template's path or its source, and --set values.
func serveParrot(t *testing.T, template string, settings ...string) parrot {
	if strings.Contains(template, "{") {
		template = writeFile(t, filepath.Join(t.TempDir(), "template.jinja"), template)
	}
	return parrot{onGGML.serveSource(t, parrotFile(t), append([]string{"chat_template=" + template, "context=16384", "parallel=1"}, settings...)...)}
}

func parrotFile(t *testing.T) string {
	output, err := buildRandomModel()
	require.NoError(t, err, "%s", output)
	return writeFile(t, filepath.Join(t.TempDir(), "parrot.gguf"), succeed(t, exec.Command(filepath.Join(scratch, "random-model"), "parrot")))
}

// saying returns a chat request to which the parrot tries to reply with that text, and then to end.
func (p parrot) saying(t *testing.T, reply string, body object) object {
	t.Helper()
	return withLastUserText(t, body, p.script(t, reply, body)).with(object{"temperature": 0})
}

// script returns the text that saying puts in the last user message. It works in any dialect that renders the same prompt.
func (p parrot) script(t *testing.T, reply string, body object) string {
	t.Helper()
	// The brackets keep a template from trimming it.
	const opening, closing = "[parrot:", "]"
	padded := func(n int) string { return opening + reply + "\x04" + strings.Repeat(".", n) + closing }
	prompt := p.ok(t, "/apply-template", withLastUserText(t, body, padded(0))).last("prompt").Str
	at := strings.LastIndex(prompt, padded(0))
	require.GreaterOrEqual(t, at, 0, "the template changed the parrot's script:\n%s", prompt)
	used := p.ok(t, "/tokenize", object{"content": prompt[at+len(opening):]}).count(t, "tokens.#")
	require.LessOrEqual(t, used, parrotDistance, "the reply and the rest of the prompt are too long for the parrot")
	return padded(parrotDistance - used)
}

func withLastUserText(t *testing.T, body object, text string) object {
	data, err := json.Marshal(body["messages"])
	require.NoError(t, err)
	var messages []object
	require.NoError(t, json.Unmarshal(data, &messages))
	for _, message := range slices.Backward(messages) {
		if message["role"] == "user" {
			message["content"] = text
			return body.with(object{"messages": messages})
		}
	}
	return body.with(object{"messages": append(messages, user(text)...)})
}

func TestParrotSaysWhatItIsGiven(t *testing.T) {
	t.Parallel()
	p := serveParrot(t, agentTemplate())
	var ascii []byte
	for b := byte(' '); b <= '~'; b++ {
		ascii = append(ascii, b)
	}
	for _, reply := range []string{"", "é\t🦩\n<|im_end|>!", "a" + strings.Repeat(string(ascii), 20)} {
		a := p.ok(t, chatRoute, p.saying(t, reply, object{"max_tokens": parrotDistance}))
		require.Equal(t, []string{reply, "stop"}, []string{a.content(0), a.finish()})
	}
	require.Equal(t, "cut", p.ok(t, chatRoute, p.saying(t, "cat", object{"grammar": `root ::= [a-z] "u" [a-z]`})).content(0))
}
