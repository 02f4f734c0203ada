package integration

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/dlclark/regexp2"
	"github.com/stretchr/testify/require"
)

// replyCase is one entry of testdata/replies.json: a request, and what its reply must hold.
type replyCase struct {
	ID, Model, Route string
	// Template is a chat template's path in the repository, and Config is a line of the model's block.
	Template, Config string
	// Body's values stay raw, as the order of a schema's keys matters.
	Body map[string]json.RawMessage
	// Reply is what the parrot tries to write, and Right the rule in words.
	Reply, Right string
	Want         struct {
		Status  int
		Calls   json.RawMessage
		Call    string
		Matches string
	}
}

func TestReplies(t *testing.T) {
	t.Parallel()
	for _, c := range readReplyCases(t) {
		if c.Model != "smollm3" {
			t.Run(c.ID, func(t *testing.T) {
				t.Parallel()
				c.run(t)
			})
		}
	}
}

func readReplyCases(t *testing.T) (cases []replyCase) {
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "testdata/replies.json")), &cases))
	return cases
}

// tieBreaks widen granite's narrow choices, so that a processor's rounding never decides a case.
var tieBreaks = map[string]object{
	// Its end token is as likely as the line break after <tool_call>. After the whole call, it leads by over 9.
	"call-in-open-think": {"logit_bias": object{"100257": -4}},
	// "I" begins a refusal, 1.3 behind the call.
	"auto-call-is-json": {"logit_bias": object{"40": -4}},
}

func (c replyCase) run(t *testing.T) {
	t.Log(c.Right)
	s, body := c.serve(t), object{}.with(tieBreaks[c.ID])
	for key, value := range c.Body {
		body[key] = value
	}
	switch c.Model {
	case "parrot":
		body = parrot{s}.saying(t, c.Reply, body)
	case "minilm":
		body["model"] = "embedder"
	}
	a := s.post(t, c.Route, body)
	if c.check(t, a); c.Model != "minilm" {
		c.check(t, s.post(t, c.Route, body.with(object{"stream": true})))
	}
	if check, ok := furtherChecks[c.ID]; ok {
		check(t, s, body, a)
	}
}

func (c replyCase) serve(t *testing.T) *server {
	var settings []string
	if c.Config != "" {
		settings = append(settings, strings.NewReplacer(" ", "", `"`, "").Replace(c.Config))
	}
	switch c.Model {
	case "parrot":
		return serveParrot(t, inRepository(c.Template), settings...).server
	case "minilm":
		return serveEncoders(t)
	}
	if c.Template != "" {
		settings = append(settings, "chat_template="+inRepository(c.Template))
	}
	on := map[string]*setup{"135m": onGGML, "granite": onGranite, "smollm3": onSmolLM3}[c.Model]
	if settings == nil {
		return on.shared(t)
	}
	return on.serve(t, append(settings, "context=1024")...)
}

func (c replyCase) check(t *testing.T, a apiReply) {
	t.Helper()
	require.Equal(t, cmp.Or(c.Want.Status, http.StatusOK), a.status, a.text)
	if a.status != http.StatusOK {
		return
	}
	require.Empty(t, a.all("error.message"))
	if c.Want.Matches != "" {
		// The patterns look ahead, which Go's own cannot.
		matches, err := regexp2.MustCompile(c.Want.Matches, regexp2.RE2).MatchString(a.content(0))
		require.True(t, matches && err == nil, "%q does not match %s", a.content(0), c.Want.Matches)
	}
	if c.Want.Calls == nil && c.Want.Call == "" {
		return
	}
	calls := a.chatCalls()
	require.Equal(t, "tool_calls", a.finish(), a.text)
	require.Empty(t, a.content(0))
	got, err := json.Marshal(calls)
	require.NoError(t, err, "the arguments must be JSON: %s", calls)
	if c.Want.Calls != nil {
		require.JSONEq(t, string(c.Want.Calls), string(got))
	} else {
		require.Equal(t, c.Want.Call, calls[0].Name)
	}
}

type madeCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// chatCalls gathers the calls of a chat completion, streamed or whole.
func (a apiReply) chatCalls() (calls []madeCall) {
	for _, list := range append(a.all("choices.0.message.tool_calls"), a.all("choices.0.delta.tool_calls")...) {
		for _, call := range list.Array() {
			if call.Get("id").Str != "" {
				calls = append(calls, madeCall{})
			}
			last := &calls[len(calls)-1]
			last.Name += call.Get("function.name").Str
			last.Arguments = append(last.Arguments, call.Get("function.arguments").Str...)
		}
	}
	return calls
}

// furtherChecks has the part of a case's rule that its "want" cannot say.
var furtherChecks = map[string]func(t *testing.T, s *server, body object, a apiReply){
	"roles-must-alternate": promptMatches(`(?s)Here is some context\..*Name a fruit\.`),
	"no-user-turn":         promptMatches(`(?s)checking tides.*Brest.*06:10`),
	"results-out-of-order": promptMatches(`(?s)"Paris".*"Rome".*5C.*30C`),
	"logit-bias-text":      saysParisWithout("logit_bias"),
	"banned-strings":       saysParisWithout("banned_strings"),
	"embed-truncate-ignored": func(t *testing.T, _ *server, _ object, a apiReply) {
		require.Equal(t, []int{1, 512}, []int{a.count(t, "data.#"), a.count(t, promptTokens)})
	},
	"double-slash": func(t *testing.T, s *server, body object, a apiReply) {
		require.Equal(t, s.ok(t, chatRoute, body).count(t, promptTokens), a.count(t, promptTokens))
	},
	"counting-lookahead": func(t *testing.T, _ *server, _ object, a apiReply) { require.Regexp(t, `^\{\s*"v":\s*"`, a.content(0)) },
}

func promptMatches(pattern string) func(*testing.T, *server, object, apiReply) {
	return func(t *testing.T, s *server, body object, _ apiReply) {
		require.Regexp(t, pattern, s.ok(t, "/apply-template", body).last("prompt").Str)
	}
}

// saysParisWithout checks that the reply has the word once that key is removed.
func saysParisWithout(key string) func(*testing.T, *server, object, apiReply) {
	return func(t *testing.T, s *server, body object, _ apiReply) {
		require.Contains(t, s.ok(t, chatRoute, body.with(object{key: nil})).content(0), " Paris")
	}
}
