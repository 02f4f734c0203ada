package sched

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

func withKeys(t *testing.T, request *sdk.Request, keys string) *sdk.Request {
	require.NoError(t, json.Unmarshal([]byte(keys), &request.Extra))
	return request
}

func TestEveryParamIsRead(t *testing.T) {
	request := withKeys(t, &sdk.Request{Sampling: sdk.Sampling{Seed: sdk.Some[uint64](1)}}, `{
		"repeat_last_n": 3, "dry_multiplier": 4, "dry_base": 5, "dry_allowed_length": 6, "dry_penalty_last_n": 7,
		"dry_sequence_breakers": ["x", ""], "top_n_sigma": 8, "typical_p": 0.2, "xtc_probability": 0.3, "xtc_threshold": 0.4,
		"min_tokens": 9, "cache_prompt": false, "max_draft": 10, "samplers": [], "temperature_last": true,
		"banned_strings": ["", "y"], "bad_words": ["", "b"], "allowed_token_ids": [11], "stop_token_ids": [12],
		"truncate_prompt_tokens": 13, "truncation_side": "right", "n_indent": 14, "t_max_predict_ms": 15}`)
	require.Len(t, request.Extra, len(Params))
	for _, field := range Params {
		require.Contains(t, request.Extra, field.Name)
	}
	p, settings, err := newRig(t, newFake(t), Config{Parallel: 1}).readParams(request)
	require.NoError(t, err)
	require.Equal(t, params{
		MaxDraft: 10, Truncation: vocab.Truncation{Tokens: 13, Side: "right"}, Samplers: []string{}, TemperatureLast: true,
		BannedStrings: []string{"y"}, BadWords: []string{"", "b"}, Allowed: []int32{11}, StopTokens: []int32{12},
		lineLimits: lineLimits{Indent: 14, PredictMS: 15},
	}, p)
	require.Equal(t, "c", settings.DRY.Spelling(2))
	require.Equal(t, []string{"c", ""}, []string{settings.InfillText(2), settings.InfillText(fakeEnd)})
	settings.DRY.Spelling, settings.InfillText = nil, nil
	require.Equal(t, sample.Settings{
		Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, RepeatPenalty: 1, Seed: 1, Ends: []int32{fakeEnd, 12},
		RepeatWindow: 3, TopNSigma: 8, TypicalP: 0.2, XTCProbability: 0.3, XTCThreshold: 0.4, MinTokens: 9,
		Allowed: []int32{11}, BadWords: [][]int32{{1}, fakeVocab().Encode(" b")},
		DRY: sample.DRY{Multiplier: 4, Base: 5, AllowedLength: 6, Window: 7, Breakers: []string{"x"}},
	}, settings)
}

func TestBreakersAreBounded(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 1})
	read := func(count, size int) error {
		breakers, _ := json.Marshal(slices.Repeat([]string{strings.Repeat("a", size)}, count))
		_, _, err := r.readParams(&sdk.Request{Extra: sdk.Extra{"dry_sequence_breakers": breakers}})
		return err
	}
	require.NoError(t, read(maxBreakers, maxBreakerBytes))
	require.ErrorContains(t, read(maxBreakers+1, 1), "at most 256 items")
	require.ErrorContains(t, read(1, maxBreakerBytes+1), "of 256 bytes each")
}

func TestMinTokensHoldsOnlyEndTokens(t *testing.T) {
	ask := func(maxTokens int, stop ...string) reply {
		request := withKeys(t, greedy("abc", maxTokens), `{"min_tokens": 5}`)
		request.IgnoreEOS, request.Stop, request.Sampling.LogitBias = false, stop, map[int32]float64{fakeEnd: 100, 0: 50}
		return alone(t, 0, *request)
	}
	ended := ask(20)
	require.Equal(t, "aaaaa", ended.text)
	require.Equal(t, sdk.FinishEOS, ended.Finish.Reason)
	require.Equal(t, sdk.FinishLength, ask(3).Finish.Reason)
	require.Equal(t, 2, ask(20, "aa").Usage.Completion)
}

func TestDraftsChangeNoSampler(t *testing.T) {
	const habit = 4
	for seed := range uint64(4) {
		request := withKeys(t, greedy(letters(seed, 20), 120), `{"dry_multiplier": 0.3, "dry_base": 1.2, "dry_sequence_breakers": ["fg"],
			"top_n_sigma": 3, "typical_p": 0.9, "xtc_probability": 0.3, "min_tokens": 100}`)
		request.IgnoreEOS, request.Sampling = false, sdk.Sampling{Seed: sdk.Some(seed), LogitBias: map[int32]float64{fakeEnd: 3}}
		target, drafter := newFake(t), newFake(t)
		target.habit, drafter.habit, drafter.cost = habit, habit, func(int) time.Duration { return time.Millisecond }
		got := newRig(t, target, Config{Parallel: 1, NGram: true, DraftModel: drafter}).ask(request)
		require.Equal(t, alone(t, habit, *request).trace, got.trace)
		require.Greater(t, got.Usage.Accepted, 20)
	}
}
