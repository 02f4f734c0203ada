package integration

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// forcedReply is the only reply that the tests' grammars and schemas allow.
var forcedReply = strings.TrimSpace(strings.Repeat("Plum jam is on the top shelf. ", 3))

// forcedCall has arguments that the model must write in the order of the schema, which is not that of the alphabet.
func forcedCall() object {
	schema := fmt.Sprintf(`{"type": "object", "properties": {"text": {"const": %q}, "name": {"const": "jam"}},
		"required": ["text", "name"], "additionalProperties": false}`, forcedReply)
	return object{"tool_choice": "required", "parallel_tool_calls": false, "tools": []object{
		{"type": "function", "function": object{"name": "save", "strict": true, "parameters": json.RawMessage(schema)}},
	}}
}

// sortingTemplate writes a call's arguments in another order than the model did.
func sortingTemplate(t *testing.T) string {
	source := readFile(t, agentTemplate())
	require.Contains(t, source, "arguments | tojson")
	return writeFile(t, filepath.Join(t.TempDir(), "sorting.jinja"), strings.Replace(source, "arguments | tojson", "arguments | tojson(sort_keys=true)", 1))
}

// sendBack sends a chat, and then its next turn with the reply as back rewrites it. It returns that turn's explanation.
func (s *server) sendBack(t *testing.T, body object, back func(reply gjson.Result) any) gjson.Result {
	t.Helper()
	question := object{"role": "user", "content": "Where is the jam?"}
	body = body.with(object{"messages": []any{question}, "temperature": 0, "cache_salt": t.Name(), "explain": true})
	reply := s.ok(t, chatRoute, body).last("choices")
	next := object{"role": "user", "content": filler(2)}
	if id := reply.Get("0.message.tool_calls.0.id"); id.Exists() {
		next = next.with(object{"role": "tool", "tool_call_id": id.Str})
	}
	return s.ok(t, chatRoute, body.with(object{"messages": []any{question, back(reply), next}, "max_tokens": 1, "n": 1})).last("explain")
}

func asItCame(choices gjson.Result) any {
	return json.RawMessage(choices.Get("@reverse.0.message").Raw)
}

func TestAReplyThatIsRenderedDifferentlyIsLost(t *testing.T) {
	t.Parallel()
	s := onGGML.serve(t, "context=512", "chat_template="+sortingTemplate(t))
	tokens := len(s.ok(t, "/tokenize", object{"content": forcedReply}).last("tokens").Array())
	// The bias keeps the model from choosing to think first.
	text := object{"grammar": fmt.Sprintf("root ::= %q", forcedReply), "logit_bias": object{forcedReply[:1]: 100}}
	onlyText := func(text string) func(gjson.Result) any {
		return func(gjson.Result) any { return object{"role": "assistant", "content": text} }
	}
	var total float64
	for name, c := range map[string]struct {
		body object
		back func(gjson.Result) any
		// where is empty if nothing is lost.
		where string
	}{
		"a call":          {forcedCall(), asItCame, `^messages\[1\]\.call$`},
		"an opening":      {text.with(object{"enable_thinking": false}), asItCame, `^messages\[1\]$`},
		"no reasoning":    {text.with(object{"enable_thinking": true, "thinking_budget": 8}), onlyText(forcedReply), `^messages\[1\]\.reasoning$`},
		"unchanged":       {text, asItCame, ""},
		"not sent back":   {text, onlyText("I do not know."), ""},
		"a second choice": {text.with(object{"n": 2}), asItCame, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := s.sendBack(t, c.body, c.back)
			if c.where == "" {
				require.Equal(t, `["extended",0]`, e.Get("[cause,first_difference,lost_tokens]").Raw)
				return
			}
			require.Equal(t, "rerendered", e.Get("cause").Str, e.Raw)
			require.Regexp(t, c.where, e.Get("first_difference").Str)
			require.GreaterOrEqual(t, e.Get("lost_tokens").Num, 0.9*float64(tokens))
			require.Positive(t, e.Get("lost_ms").Num)
			total += e.Get("lost_tokens").Num
		})
	}
	require.Equal(t, total, s.metric(t, `tacho_cache_lost_tokens_total{cause="rerendered",model="smol"}`))
}
