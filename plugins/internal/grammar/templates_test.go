package grammar

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// eachTemplate has Tacho's own test templates, the real ones beside the repository, and those of the folder that
// TACHO_TEST_TEMPLATES names.
func eachTemplate(t *testing.T, test func(t *testing.T, tmpl *chat.Template)) {
	for name, folder := range map[string]string{
		"own":       "../../../core/chat/testdata/templates",
		"reference": "../../../../shared/chat-templates/templates", "collection": os.Getenv("TACHO_TEST_TEMPLATES"),
	} {
		t.Run(name, func(t *testing.T) {
			paths, _ := filepath.Glob(filepath.Join(folder, "*.jinja"))
			if len(paths) == 0 {
				require.True(t, name == "reference" || folder == "", "%s has no templates", folder)
				t.Skipf("no templates in %q; TACHO_TEST_TEMPLATES may name llama.cpp's models/templates", folder)
			}
			for _, path := range paths {
				t.Run(strings.TrimSuffix(filepath.Base(path), ".jinja"), func(t *testing.T) {
					tmpl, err := chat.ReadTemplate(path)
					require.NoError(t, err)
					test(t, tmpl.For(sdk.Abilities{Constraints: true, CallConstraints: true}))
				})
			}
		})
	}
}

// endOfGeneration matches the tokens at which those templates' models stop.
var endOfGeneration = regexp.MustCompile(strings.Join([]string{
	`<EOS>`, `<\|(im_end|eot_id|eom_id|eot|call|calls|observation|end_of_msg|end_of_text|role_end|END_OF_TURN_TOKEN)\|>`,
	`<｜(end▁of▁sentence|hy_eos:opensource)｜>`, `<(end_of_turn|end_of_sentence|seed:eos|sep|SPECIAL_12|/assistant|turn\||\|tool_response)>`,
	`\[e~\[`, `<\|end\|>\n`, `<\|message_sep\|>\n\n(function result|$)`, `<\|START_OF_TURN_TOKEN\|>`, `\[result`, `\n\nUser:`,
}, "|"))

const findSchema = `{"type": "object", "required": ["text", "size"], "additionalProperties": false, "properties": {
	"all": {"type": "boolean", "description": "d"}, "size": {"type": "number", "description": "d"},
	"code": {"type": "string", "enum": ["42", "x"], "description": "d"}, "text": {"type": "string", "minLength": 1, "description": "d"},
	"where": {"type": "object", "description": "d", "additionalProperties": false, "properties": {
		"in": {"type": "array", "items": {"type": "string"}}, "up": {"type": "integer"},
		"by": {"type": "object", "additionalProperties": {"type": "string"}}}}}}`

// A template's own rendering of a reply must pass the grammar, and be read back a byte at a time.
func TestTemplatesCallsPassTheirGrammars(t *testing.T) {
	find := sdk.Call{
		ID: "call_1", Name: "find", Arguments: `{"text": "東京 \"a\" <i>\n& b", "code": "42", "size": 1.5, "all": true, "where": {"in": ["é", "7"], "up": 2, "by": {"k": "7"}}}`,
	}
	now := sdk.Call{ID: "call_2", Name: "now", Arguments: "{}"}
	eachTemplate(t, func(t *testing.T, tmpl *chat.Template) {
		for _, mode := range []string{"auto", "strict", "required"} {
			c := sdk.Chat{Effort: "high", Tools: []sdk.Tool{{Name: "now"}, {Name: "find", Parameters: []byte(findSchema), Strict: mode == "strict"}}}
			if mode == "required" {
				c.ToolChoice.Mode = sdk.ToolsRequired
			}
			for _, calls := range [][]sdk.Call{{find}, {now}, {find, now, find}} {
				turn, reply, err := ownReply(t, tmpl, c, sdk.Message{Role: "assistant", Reasoning: "Hm.", Calls: calls})
				// MiniMax M3 writes objects as tags, which no strict grammar follows.
				if err != nil && mode == "strict" && strings.Contains(tmpl.Source(), "<mm:think>") {
					require.ErrorContains(t, err, `"where"`)
					continue
				}
				require.NoError(t, err)
				// Some templates give each call a turn of its own.
				if len(calls) > 1 && !strings.Contains(reply, "now") {
					calls = calls[:1]
				}
				got := readBack(turn, reply)
				require.Empty(t, got.Content[0].Text, reply)
				require.Equal(t, strings.Contains(reply, "Hm."), got.Reasoning == "Hm.", "%q in %s", got.Reasoning, reply)
				require.Len(t, got.Calls, len(calls), reply)
				for i, call := range calls {
					require.Equal(t, call.Name, got.Calls[i].Name)
					require.JSONEq(t, call.Arguments, got.Calls[i].Arguments, reply)
				}

				// A required call of gpt-oss has the header that the model writes, which differs from its template's.
				if tools, _, _ := tmpl.Formats(); tools == "harmony" && mode == "required" {
					continue
				}
				// A grammar that ends the reply needs none of the markers with which Kimi K3 ends a turn.
				reply = strings.TrimSuffix(reply, "<|close|>message<|sep|>")
				grammar := begin(t, turn.Constraint, turn.Reasoning)
				require.True(t, grammar.accepts(reply), "%s: %s", mode, reply)
				if calls[0].Name == "find" {
					// Python allows a trailing comma.
					require.True(t, grammar.accepts(strings.Replace(reply, "}})", "}},)", 1)), "%s: %s", mode, reply)
					require.False(t, grammar.accepts(strings.Replace(reply, "1.5", "big", 1)), "%s: %s", mode, reply)
				}
			}
		}
	})
}

func TestTemplatesAnswersAreReadBack(t *testing.T) {
	eachTemplate(t, func(t *testing.T, tmpl *chat.Template) {
		c := sdk.Chat{Effort: "high", Tools: []sdk.Tool{{Name: "now"}}}
		turn, reply, err := ownReply(t, tmpl, c, sdk.Message{Role: "assistant", Reasoning: "Hm.", Content: []sdk.Part{{Text: "It is late."}}})
		require.NoError(t, err)
		got := readBack(turn, reply)
		require.Equal(t, "It is late.", strings.TrimSpace(got.Content[0].Text), reply)
		require.Equal(t, strings.Contains(reply, "Hm."), got.Reasoning == "Hm.", reply)
		require.True(t, begin(t, turn.Constraint, turn.Reasoning).accepts(reply), reply)
	})
}

// ownReply returns a turn, and the reply to it that the template makes of a message.
func ownReply(t *testing.T, tmpl *chat.Template, c sdk.Chat, m sdk.Message) (chat.Turn, string, error) {
	render := func(messages ...sdk.Message) (chat.Turn, string, error) {
		c.Messages = append([]sdk.Message{{Role: "user", Content: []sdk.Part{{Text: "Go!"}}}}, messages...)
		turn, err := tmpl.Turn(&c, sdk.Constraint{}, chat.NewControlTokens(sdk.Vocab{EOS: "<EOS>"}))
		var text strings.Builder
		for _, part := range turn.Prompt {
			text.WriteString(part.Text + part.Control)
		}
		_, after, _ := strings.Cut(text.String(), "Go!")
		return turn, after, err
	}
	turn, prompt, err := render()
	if err != nil {
		return turn, "", err
	}
	messages := []sdk.Message{m}
	for _, call := range m.Calls {
		messages = append(messages, sdk.Message{Role: "tool", Name: call.Name, CallID: call.ID, Content: []sdk.Part{{Text: "result"}}})
	}
	c.NoGenerationPrompt = len(m.Calls) == 0
	_, history, err := render(messages...)
	require.NoError(t, err)

	reply, found := strings.CutPrefix(history, prompt)
	if r := turn.Reasoning; !found || r.Begun && !strings.Contains(reply, r.Close) {
		// The history lacks the markers of reasoning with which the prompt ends, or a text before the turn's header.
		header := prompt
		if r.Begun {
			header = prompt[:strings.LastIndex(prompt, r.Open)]
		}
		_, reply, found = strings.Cut(history, header[max(len(header)-len("<|CHATBOT_TOKEN|>"), 0):])
		require.True(t, found, "%q does not follow %q", history, prompt)
		if _, after, thought := strings.Cut(reply, r.Close); r.Begun && thought {
			reply = after
		}
		if r.Begun {
			reply = m.Reasoning + r.Close + strings.TrimPrefix(reply, r.Open)
		}
	}
	if end := endOfGeneration.FindStringIndex(reply); end != nil {
		reply = reply[:end[0]]
	}
	return turn, reply, nil
}

func readBack(turn chat.Turn, reply string) sdk.Message {
	m, parser := sdk.Message{Content: []sdk.Part{{}}}, turn.NewParser()
	pieces := parser.Feed("")
	for i := range len(reply) {
		pieces = append(pieces, parser.Feed(reply[i:i+1])...)
	}
	for _, piece := range append(pieces, parser.End(false)...) {
		m.Reasoning, m.Content[0].Text = m.Reasoning+piece.Reasoning, m.Content[0].Text+piece.Text
		if piece.Call.Name != "" {
			m.Calls = append(m.Calls, sdk.Call{Name: piece.Call.Name})
		} else if piece.Call.Arguments != "" {
			m.Calls[len(m.Calls)-1].Arguments += piece.Call.Arguments
		}
	}
	return m
}

// Whatever passes a template's grammar, once a call has begun, must be read as valid JSON, and for a strict tool as its schema's.
func TestRandomCallsAreValid(t *testing.T) {
	const schema = `{"type": "object", "required": ["text", "size"], "properties": {"text": {"type": "string"}, "size": {"type": "integer"},
		"code": {"enum": ["42", "x"]}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "word": {"type": "string", "maxLength": 3}}}`
	validate, err := validator(schema)
	require.NoError(t, err)
	seen := map[string]bool{}
	eachTemplate(t, func(t *testing.T, tmpl *chat.Template) {
		for _, mode := range []string{"auto", "strict", "required"} {
			c := sdk.Chat{Effort: "high", Tools: []sdk.Tool{{Name: "find", Parameters: []byte(schema), Strict: mode == "strict"}}}
			if mode == "required" {
				c.ToolChoice.Mode = sdk.ToolsRequired
			}
			turn, whole, err := ownReply(t, tmpl, c, sdk.Message{Role: "assistant", Reasoning: "Hm.", Calls: []sdk.Call{
				{ID: "a", Name: "find", Arguments: `{"code": "x", "size": 1, "text": "a"}`},
			}})
			require.NoError(t, err)
			head, _, _ := strings.Cut(whole, "code")
			if tools, _, _ := tmpl.Formats(); seen[turn.Constraint.Source] || tools == "harmony" {
				continue
			}
			seen[turn.Constraint.Source] = true
			// A model writes whole markers and keys, which a random walk would never do.
			words, endings := []string{"text", "size", "note", "word", "null", "None", "\n", "'", `"`, ")", " "}, []string{whole[len(head):]}
			for i := len(head); i < len(whole); i++ {
				if strings.ContainsAny(whole[i:i+1], "<\n\"[](),") {
					words, endings = append(words, whole[i:min(i+12, len(whole))]), append(endings, whole[i:])
				}
			}
			random, ends := rand.New(rand.NewPCG(1, 2)), 0
			for try := 0; ends < *walks && try < 50**walks; try++ {
				start, ok := begin(t, turn.Constraint, turn.Reasoning).write(head)
				require.True(t, ok, head)
				text, ended := start.walkInLanguage(random, slices.Concat(words, endings), endings)
				if !ended {
					continue
				}
				ends++
				calls := readBack(turn, head+text).Calls
				require.NotEmpty(t, calls, "%s: %q", mode, head+text)
				for _, call := range calls {
					require.True(t, parse.IsArguments(call.Arguments), "%s: %q\n%s", mode, head+text, call.Arguments)
					if mode != "auto" {
						require.NoError(t, validate(call.Arguments), "%s: %q\n%s", mode, head+text, call.Arguments)
					}
				}
			}
			require.Positive(t, ends, mode)
		}
	})
}

var walks = flag.Int("walks", 6, "random replies for each format and mode")

// walkInLanguage writes words, pieces of them and random bytes, and then endings until the reply could end.
func (r reply) walkInLanguage(random *rand.Rand, words, endings []string) (text string, ended bool) {
	for step, noisy := 0, random.IntN(60); step < 200; step++ {
		word := words[random.IntN(len(words))]
		switch kind := random.IntN(4); {
		case step >= noisy:
			word = endings[random.IntN(len(endings))]
		case kind == 0:
			word = word[:1+random.IntN(len(word))]
		case kind == 1:
			ids := r.Mask(r.at).ids()
			word = r.vocab.tokens[ids[random.IntN(len(ids))]].Piece
		}
		for _, c := range []byte(word) {
			next, ok := r.token(int32(c))
			if !ok {
				break
			}
			r, text = next, text+string([]byte{c})
			if _, complete := r.Next(r.at, end); complete {
				return text, true
			}
		}
	}
	return text, false
}
