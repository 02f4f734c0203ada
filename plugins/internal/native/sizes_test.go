package native

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestSizes(t *testing.T) {
	fit := func(spec sdk.ModelSpec, room int64) (Sizes, error) {
		return WantedSizes(spec, 131072).Fit(spec, func(tokens int) int64 { return int64(tokens) << 20 }, room<<20)
	}
	for name, c := range map[string]struct {
		spec sdk.ModelSpec
		room int64
		want Sizes
	}{
		"defaults":            {sdk.ModelSpec{}, 1 << 20, Sizes{32768, 4, 131072}},
		"a smaller pool":      {sdk.ModelSpec{}, 100_000, Sizes{32768, 4, 50_000}},
		"a smaller context":   {sdk.ModelSpec{}, 10_000, Sizes{5000, 4, 5000}},
		"a set context stays": {sdk.ModelSpec{Context: 8000}, 10_000, Sizes{8000, 4, 8000}},
		"a limited pool":      {sdk.ModelSpec{MaxKVTokens: 65536}, 1 << 20, Sizes{32768, 4, 65536}},
		"a limited context":   {sdk.ModelSpec{MaxKVTokens: 4096}, 1 << 20, Sizes{4096, 4, 4096}},
		"less than the limit": {sdk.ModelSpec{MaxKVTokens: 65536}, 100_000, Sizes{32768, 4, 50_000}},
		"a set pool":          {sdk.ModelSpec{KVTokens: 9000}, 10_000, Sizes{9000, 4, 9000}},
	} {
		got, err := fit(c.spec, c.room)
		require.NoError(t, err)
		require.Equal(t, c.want, got, name)
	}
	_, err := fit(sdk.ModelSpec{Context: 20_000}, 10_000)
	require.ErrorContains(t, err, "needs 20000 MB, and 10000 MB are free")
}
