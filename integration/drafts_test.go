package integration

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// requireDraftsExplained checks that a native engine's `explain` agrees with its `timings`, its log line and its row of the history.
func requireDraftsExplained(t *testing.T, s *server, a apiReply) {
	t.Helper()
	explain, record, sum := a.last("explain"), s.record(t, "id="+a.requestID()), int64(0)
	for source, n := range explain.Get("draft_accepted_from").Map() {
		sum += n.Int()
		require.Equal(t, n.Raw, record["draft_from_"+source])
	}
	require.Equal(t, a.last("timings.draft_n_accepted").Int(), sum, explain.Raw)
	require.True(t, explain.Get("draft_saved_ms").Exists(), explain.Raw)
	require.GreaterOrEqual(t, explain.Get("draft_saved_ms").Num, -a.last("timings.predicted_ms").Num)
	require.JSONEq(t, explain.Raw, s.fetch(t, "/v1/requests/"+a.requestID()).Get("explain").Raw)
}

func TestDraftsNeedNoSetting(t *testing.T) { onThese(t, testDraftsNeedNoSetting, onGGML, onEXL) }

func testDraftsNeedNoSetting(t *testing.T, on *setup) {
	s := on.serveSource(t, tinyFolder(t, on.engine), "context=256")
	repeating := repetitive(t, s).with(object{"prompt": "Say one word again and again.", "max_tokens": 24, "explain": true})
	// Each digit is a token of its own, so no model can spell these another way.
	forced := object{"prompt": "Write.", "regex_pattern": "0918273645", "max_tokens": 20, "temperature": 0, "explain": true}
	off := on.serveSource(t, tinyFolder(t, on.engine), "context=256", "draft.ngram=false")
	require.False(t, off.get(t, "/v1/models").last("data.0.abilities.draft").Bool())
	for source, body := range map[string]object{"ngram": repeating, "grammar": forced} {
		drafted := s.ok(t, completionsRoute, body)
		require.Positive(t, drafted.count(t, "explain.draft_accepted_from."+source))
		requireDraftsExplained(t, s, drafted)
		for _, plain := range []apiReply{off.ok(t, completionsRoute, body), s.ok(t, completionsRoute, body.with(object{"max_draft": 0}))} {
			require.Equal(t, drafted.content(0), plain.content(0))
			require.Empty(t, plain.all("timings.draft_n"))
			require.Empty(t, plain.all("explain.draft_accepted_from"))
			require.Zero(t, plain.last("explain.draft_saved_ms").Num)
		}
	}
	requireDraftsExplained(t, s, s.ok(t, completionsRoute, repeating.with(object{"n": 3})))
}

func TestAnMTPHeadThatIsAskedForMustExist(t *testing.T) {
	onThese(t, func(t *testing.T, on *setup) {
		s := serveConfig(t, `model "m" {`+on.keys(tinyFolder(t, on.engine))+"context = 64\n draft { mtp = true }\n}")
		a := s.post(t, completionsRoute, object{"prompt": "a"})
		require.Equal(t, http.StatusServiceUnavailable, a.status)
		require.Regexp(t, `(?i)mtp`, a.last("error.message").Str)
	}, onGGML, onEXL)
}

func TestEarlierRepliesDraftOnlyForTheirOwnScope(t *testing.T) {
	onThese(t, testEarlierRepliesDraftOnlyForTheirOwnScope, onGGML, onEXL)
}

func testEarlierRepliesDraftOnlyForTheirOwnScope(t *testing.T, on *setup) {
	hcl := `key "a" { secret = "key-a" }
		key "b" { secret = "key-b" }
		model "m" {` + on.keys(tinyFolder(t, on.engine)) + "context = 256\n options { threads = 1 }\n}\n"
	s := serveConfig(t, hcl)
	// At this temperature the seed decides the reply, which never repeats itself. So any draft is from an earlier one.
	body := object{"prompt": "Secret:", "max_tokens": 64, "temperature": 100, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1, "ignore_eos": true, "explain": true}
	ask := func(key, salt string) apiReply {
		return s.ok(t, completionsRoute, body.with(object{"cache_salt": salt}), "Authorization", "Bearer "+key)
	}
	first, again := ask("key-a", "one"), ask("key-a", "one")
	require.Positive(t, again.count(t, "explain.draft_accepted_from.history"))
	for _, stranger := range []apiReply{first, ask("key-b", "one"), ask("key-a", "two")} {
		require.Equal(t, again.content(0), stranger.content(0))
		require.Zero(t, stranger.last("timings.draft_n_accepted").Int())
		require.Empty(t, stranger.all("explain.draft_accepted_from"))
	}
	require.Equal(t, http.StatusNotFound, s.get(t, "/v1/requests/"+again.requestID(), "Authorization", "Bearer key-b").status)

	s.reload(t, hcl+"report { cache = false }")
	hidden := ask("key-a", "one")
	require.Positive(t, hidden.count(t, "timings.draft_n_accepted"))
	require.NotContains(t, hidden.last("explain").Raw, "draft_")
	require.NotContains(t, s.fetch(t, "/v1/requests/"+hidden.requestID(), "Authorization", "Bearer key-a").Get("explain").Raw, "draft_")
}

// The head is random, so its drafts are seldom used. Other drafts are off, so the reported ability shows that it is loaded.
func TestAHybridDraftsAndItsHeadTurnsOff(t *testing.T) {
	onThese(t, func(t *testing.T, on *setup) {
		folder := filepath.Join(t.TempDir(), "model")
		randomModel(t, folder, object{
			"architectures": []string{"Qwen3_5ForCausalLM"}, "model_type": "qwen3_5_text", "mtp_num_hidden_layers": 1,
			"num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64,
			"full_attention_interval": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32,
		}, "-plain", "F16")
		ask := func(drafts bool, settings ...string) apiReply {
			s := on.serveSource(t, folder, append(settings, "context=256")...)
			defer s.stop()
			require.Equal(t, drafts, s.get(t, "/v1/models").last("data.0.abilities.draft").Bool(), settings)
			return s.ok(t, completionsRoute, repetitive(t, s).with(object{"prompt": "Say one word again and again.", "max_tokens": 32, "logprobs": 1}))
		}
		plain, drafted := ask(false, "draft.ngram=false", "draft.mtp=false"), ask(true)
		require.Empty(t, plain.all("timings.draft_n"))
		require.Positive(t, drafted.count(t, "timings.draft_n_accepted"))
		on.requireIdentical(t, plain, drafted)
		on.requireIdentical(t, plain, ask(true, "draft.ngram=false"))
	}, onGGML, onEXL)
}
