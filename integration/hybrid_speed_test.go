package integration

import (
	"cmp"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestHybridSpeed is a benchmark: it prints a hybrid's speed with drafts as a share of that without. TACHO_BENCH_MODEL has
// random weights, and so copies nothing. An edit is therefore a prediction: the model's own reply, with some words changed.
func TestHybridSpeed(t *testing.T) {
	model := os.Getenv("TACHO_BENCH_MODEL")
	if os.Getenv("TACHO_BENCH") == "" || model == "" {
		t.Skip("make bench BENCH=draft-hybrid runs it")
	}
	const rounds, tokens, editEvery = 5, 256, 64
	serve := func(settings ...string) *server {
		threads := cmp.Or(os.Getenv("THREADS"), strconv.Itoa(runtime.NumCPU()))
		return onGGML.serveSource(t, model, append(settings, "context=2048", "options.threads="+threads)...)
	}
	plain := serve("draft.ngram=false", "draft.mtp=false")
	drafting := map[string]*server{"no head": serve("draft.mtp=false"), "defaults": serve()}

	// The reply is made of whole words, so that its text gives the same tokens again. It is sampled, or it would loop.
	bias := object{}
	for _, token := range plain.ok(t, "/tokenize", object{"content": readFile(t, inRepository("ARCHITECTURE.md")), "with_pieces": true}).last("tokens").Array() {
		if word, ok := strings.CutPrefix(token.Get("piece").Str, " "); ok && len(word) > 1 && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz") == "" {
			bias[token.Get("id").Raw] = 100
		}
	}
	ask := func(s *server, seed int, prediction string) answer {
		request := object{"messages": user("Rewrite file " + strconv.Itoa(seed)), "max_tokens": tokens, "logit_bias": bias, "temperature": 1, "seed": 1 + seed}
		if prediction != "" {
			request["prediction"] = object{"type": "content", "content": prediction}
		}
		a := s.ok(t, chatRoute, request)
		require.Equal(t, tokens, a.count(t, "usage.completion_tokens"))
		return a
	}
	ratios, earlier := map[string][]float64{}, ask(plain, -1, "").said(0)
	for round := range 2 * rounds {
		// No server is asked the same twice, or it would guess from its earlier reply.
		want := ask(plain, round, "")
		work, prediction := "useless guesses", earlier
		if round%2 == 0 {
			words := strings.Split(want.said(0), " ")
			for i := editEvery / 2; i < len(words); i += editEvery {
				words[i] = "changed"
			}
			work, prediction = "an edit", strings.Join(words, " ")
		}
		for name, s := range drafting {
			got := ask(s, round, prediction)
			require.Equal(t, want.said(0), got.said(0))
			rate, plainRate := got.last("timings.predicted_per_second").Num, want.last("timings.predicted_per_second").Num
			t.Logf("%s, %s: %.1f against %.1f tokens/s, %d of %d guesses kept", work, name, rate, plainRate,
				got.last("timings.draft_n_accepted").Int(), got.last("timings.draft_n").Int())
			ratios[work+", "+name] = append(ratios[work+", "+name], rate/plainRate)
		}
		earlier = want.said(0)
	}
	for _, name := range slices.Sorted(maps.Keys(ratios)) {
		all := slices.Sorted(slices.Values(ratios[name]))
		t.Logf("%s: median %.2f times plain decoding, from %.2f to %.2f", name, all[rounds/2], all[0], all[rounds-1])
	}
}
