package integration

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sys/cpu"
)

// drift bounds how far the choice of kernels moves a log probability in F16. About 0.01 is usual.
const drift = 0.1

// requireSameGreedy requires two greedy replies to have the same log probabilities, so they diverge only at a near tie.
// It returns how many tokens they share.
func requireSameGreedy(t *testing.T, want, got apiReply) (same int) {
	t.Helper()
	tokens := func(a apiReply) (all []gjson.Result) {
		for _, content := range a.all("choices.0.logprobs.content") {
			all = append(all, content.Array()...)
		}
		return all
	}
	expected, actual := tokens(want), tokens(got)
	require.NotEmpty(t, expected)
	for i, token := range expected {
		require.Less(t, i, len(actual))
		id := actual[i].Get("id").Raw
		rated := token.Get("top_logprobs.#(id==" + id + ").logprob")
		if id == token.Get("id").Raw {
			rated = token.Get("logprob")
		}
		require.True(t, rated.Exists(), "token %d: %s, not %s", i, actual[i], token)
		require.InDelta(t, rated.Num, actual[i].Get("logprob").Num, drift, "token %d: %s, not %s", i, actual[i], token)
		if id != token.Get("id").Raw {
			require.InDelta(t, token.Get("logprob").Num, rated.Num, 2*drift, "token %d: %s, not %s", i, actual[i], token)
			return i
		}
	}
	return len(expected)
}

// requireIdentical requires two greedy replies to be bit-identical, unless ggml's own kernels computed them.
func (on *setup) requireIdentical(t *testing.T, want, got apiReply) {
	t.Helper()
	requireSameGreedy(t, want, got)
	if on.engine != "ggml" || cpu.X86.HasAVX2 {
		const logprobs = "choices.0.logprobs.content.#.logprob"
		numbers := func(a apiReply) (all []float64) {
			for _, chunk := range a.all(logprobs) {
				for _, logprob := range chunk.Array() {
					all = append(all, logprob.Num)
				}
			}
			return all
		}
		require.NotEmpty(t, numbers(want))
		require.Equal(t, numbers(want), numbers(got))
	}
}

func TestDraftsLeaveGreedyTextUnchanged(t *testing.T) {
	onEachExactly(t, testDraftsLeaveGreedyTextUnchanged)
}

func testDraftsLeaveGreedyTextUnchanged(t *testing.T, on *setup) {
	body := object{"prompt": filler(6) + "\nShelf", "max_tokens": 40, "temperature": 0, "ignore_eos": true, "logprobs": 5}
	undrafted := body.with(object{"max_draft": 0})
	plain := on.shared(t).ok(t, completionsRoute, undrafted)
	draft := on.source(t)
	if on == onF16 {
		draft = modelFolder(t) + ":Q4_0"
	}
	for name, c := range map[string]struct {
		settings []string
		request  object
		source   string
	}{
		"n-grams":    {nil, on.biasTowards(t, " jam"), "ngram"},
		"a model":    {[]string{"draft.ngram=false", "draft.source=" + draft}, nil, "model"},
		"prediction": {[]string{"draft.ngram=false"}, object{"prediction": object{"type": "content", "content": plain.content(0)}}, "prediction"},
	} {
		t.Run(name, func(t *testing.T) {
			s := on.serve(t, append(c.settings, "context=512")...)
			require.Equal(t, c.source != "prediction", s.get(t, "/v1/models").last("data.0.abilities.draft").Bool())
			drafted := s.ok(t, completionsRoute, body.with(c.request).with(object{"explain": true}))
			want := plain
			if c.request["logit_bias"] != nil {
				want = on.shared(t).ok(t, completionsRoute, undrafted.with(c.request))
			}
			on.requireIdentical(t, want, drafted)
			require.Positive(t, drafted.count(t, "timings.draft_n"))
			require.Equal(t, drafted.last("timings.draft_n_accepted").Int(), drafted.last("explain.draft_accepted_from."+c.source).Int())
			for _, key := range []string{"max_draft", "speculative.n_max"} {
				require.Empty(t, s.ok(t, completionsRoute, body.with(c.request).with(object{key: 0, "max_tokens": 12})).all("timings.draft_n"))
			}
		})
	}
}

func TestMissingDraftModel(t *testing.T) { onEach(t, testMissingDraftModel) }

func testMissingDraftModel(t *testing.T, on *setup) {
	s := serveConfig(t, "model \"m\" {"+on.keys(on.source(t))+" draft { source = \"./gone.gguf\" }\n}")
	a := s.post(t, completionsRoute, object{"prompt": "a"})
	require.Equal(t, http.StatusServiceUnavailable, a.status)
	require.Regexp(t, `the draft model: .*gone.gguf: no such file`, a.last("error.message").Str)
}
