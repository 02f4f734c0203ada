package wire

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

// readKeys reads a body as a dialect does that passes no unknown keys on.
func readKeys(text string) (*infer.Request, error) {
	body := parseBody([]byte(text))
	r := ReadCommon(body)
	readPeerKeys(body, r)
	return r, body.Err()
}

func TestNoSpellingIsInTwoRows(t *testing.T) {
	var all []string
	for _, sampler := range requestkey.Samplers {
		all = append(all, sampler.Spellings...)
	}
	for _, key := range slices.Concat(engineKeys, refusedKeys) {
		all = append(all, key.spellings...)
	}
	slices.Sort(all)
	require.Equal(t, slices.Compact(slices.Clone(all)), all)
}

func TestSamplersAreReadUnderAnySpellingAndWithinTheirBounds(t *testing.T) {
	r, err := readKeys(`{"temperature":0.5,"top_k":-1,"rep_pen":1.1,"frequency_penalty":-2,"seed":7}`)
	require.NoError(t, err)
	require.Equal(t, sdk.Sampling{
		Temperature: sdk.Some(0.5), TopK: sdk.Some(0), RepeatPenalty: sdk.Some(1.1), FrequencyPenalty: sdk.Some(-2.0), Seed: sdk.Some[uint64](7),
	}, r.Sampling)
	for body, want := range map[string]string{
		`{"top_k":1.5}`:            "top_k must be an integer, not 1.5",
		`{"top_p":"high"}`:         "top_p must be a number, not a string",
		`{"repetition_penalty":0}`: "repetition_penalty must be between 0.01 and 100, not 0",
	} {
		_, err := readKeys(body)
		require.EqualError(t, err, want)
	}
}

func TestEachKindOfEngineKeyTakesItsOwnWay(t *testing.T) {
	r, err := readKeys(`{"typical":0.9,"mirostat":0,"dry_range":0,"speculative.n_max":4,"bad_words":"a,b","add_bos_token":false,"made_up":1}`)
	require.NoError(t, err)
	require.Equal(t, []infer.Key{
		{Name: "typical_p", Spelling: "typical", Value: []byte("0.9")},
		{Name: "bad_words", Spelling: "bad_words", Value: []byte(`["a,b"]`)},
		{Name: "add_bos_token", Spelling: "add_bos_token", Value: []byte("false"), Template: true},
	}, r.Keys, "only these change the reply")
	require.ElementsMatch(t, []string{"typical", "mirostat", "dry_range", "bad_words", "add_bos_token"}, slices.Collect(maps.Keys(r.Unknown)),
		"a proxy also gets the neutral and the tuning keys")
	for declared, want := range map[string][2]string{
		"dry_penalty_last_n": {"dry_range", "-1"}, "dry_range": {"dry_range", "0"}, "max_draft": {"speculative.n_max", "4"},
		"made_up": {"made_up", "1"}, "dry_base": {"dry_base", ""},
	} {
		spelling, value := r.Extra(declared)
		require.Equal(t, want, [2]string{spelling, string(value)})
	}
}
