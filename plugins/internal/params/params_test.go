package params

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

const end = 26

// letters is a vocabulary of the letters, and then an end token.
func letters() *vocab.Vocab {
	var tokens []vocab.Token
	for letter := 'a'; letter <= 'z'; letter++ {
		tokens = append(tokens, vocab.Token{Piece: string(letter)})
	}
	return vocab.New(append(tokens, vocab.Token{Piece: "<end>", Control: true, End: true}), func(text string) (ids []int32) {
		for _, b := range []byte(text) {
			ids = append(ids, int32(b-'a')%26)
		}
		return ids
	})
}

func TestEveryParamIsRead(t *testing.T) {
	request := &sdk.Request{Sampling: sdk.Sampling{Seed: sdk.Some[uint64](1)}}
	require.NoError(t, json.Unmarshal([]byte(`{
		"repeat_last_n": 3, "dry_multiplier": 4, "dry_base": 5, "dry_allowed_length": 6, "dry_penalty_last_n": 7,
		"dry_sequence_breakers": ["x", ""], "top_n_sigma": 8, "typical_p": 0.2, "xtc_probability": 0.3, "xtc_threshold": 0.4,
		"min_tokens": 9, "cache_prompt": false, "max_draft": 10, "samplers": [], "temperature_last": true,
		"banned_strings": ["", "y"], "bad_words": ["", "b"], "allowed_token_ids": [11], "stop_token_ids": [12],
		"truncate_prompt_tokens": 13, "truncation_side": "right", "n_indent": 14, "t_max_predict_ms": 15}`), &request.Extra))
	require.Len(t, request.Extra, len(Schema))
	for _, field := range Schema {
		require.Contains(t, request.Extra, field.Name)
	}
	p, err := Read(request, Model{Vocab: letters()})
	require.NoError(t, err)
	settings := p.Sampling
	p.Sampling = sample.Settings{}
	require.Equal(t, Params{
		MaxDraft: 10, Truncation: vocab.Truncation{Tokens: 13, Side: "right"}, Samplers: []string{}, TemperatureLast: true,
		BannedStrings: []string{"y"}, BadWords: []string{"", "b"}, Allowed: []int32{11}, StopTokens: []int32{12},
		LineLimits: LineLimits{Indent: 14, PredictMS: 15}, Scales: []float32{},
	}, p)
	require.Equal(t, "c", settings.DRY.Piece(2))
	require.Equal(t, []string{"c", ""}, []string{settings.InfillText(2), settings.InfillText(end)})
	settings.DRY.Piece, settings.InfillText = nil, nil
	require.Equal(t, sample.Settings{
		Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, RepeatPenalty: 1, Seed: 1, Ends: []int32{end, 12},
		RepeatWindow: 3, TopNSigma: 8, TypicalP: 0.2, XTCProbability: 0.3, XTCThreshold: 0.4, MinTokens: 9,
		Allowed: []int32{11}, BadWords: [][]int32{{1}, letters().Encode(" b")},
		DRY: sample.DRY{Multiplier: 4, Base: 5, AllowedLength: 6, Window: 7, Breakers: []string{"x"}},
	}, settings)
}

func TestBreakersAreBounded(t *testing.T) {
	read := func(count, size int) error {
		breakers, _ := json.Marshal(slices.Repeat([]string{strings.Repeat("a", size)}, count))
		_, err := Read(&sdk.Request{Extra: sdk.Extra{"dry_sequence_breakers": breakers}}, Model{Vocab: letters()})
		return err
	}
	require.NoError(t, read(maxBreakers, maxBreakerBytes))
	require.ErrorContains(t, read(maxBreakers+1, 1), "at most 256 items")
	require.ErrorContains(t, read(1, maxBreakerBytes+1), "of 256 bytes each")
}
