package sched

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func withKeys(t *testing.T, request *sdk.Request, keys string) *sdk.Request {
	require.NoError(t, json.Unmarshal([]byte(keys), &request.Extra))
	return request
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
	const repeatBias = 4
	for seed := range uint64(4) {
		request := withKeys(t, greedy(letters(seed, 20), 120), `{"dry_multiplier": 0.3, "dry_base": 1.2, "dry_sequence_breakers": ["fg"],
			"top_n_sigma": 3, "typical_p": 0.9, "xtc_probability": 0.3, "min_tokens": 100}`)
		request.IgnoreEOS, request.Sampling = false, sdk.Sampling{Seed: sdk.Some(seed), LogitBias: map[int32]float64{fakeEnd: 3}}
		target, drafter := newFake(t), newFake(t)
		target.repeatBias, drafter.repeatBias, drafter.cost = repeatBias, repeatBias, func(int) time.Duration { return time.Millisecond }
		got := newRig(t, target, Config{Parallel: 1, NGram: true, DraftModel: drafter}).ask(request)
		require.Equal(t, alone(t, repeatBias, *request).trace, got.trace)
		require.Greater(t, got.Usage.Accepted, 20)
	}
}
