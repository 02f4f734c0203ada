package requestkey

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestEachFieldOfSamplingHasTheRowOfItsName(t *testing.T) {
	covered := []string{"LogitBias", "Seed"}
	for _, sampler := range Samplers {
		var s sdk.Sampling
		require.False(t, sampler.Get(&s).IsSet())
		sampler.Set(&s, sdk.Some(1.0))
		require.Equal(t, sdk.Some(1.0), sampler.Get(&s))
		for field, value := range reflect.ValueOf(s).Fields() {
			if !value.IsZero() {
				require.Equal(t, strings.ReplaceAll(sampler.Name(), "_", ""), strings.ToLower(field.Name))
				require.Equal(t, field.Type == reflect.TypeFor[sdk.Opt[int]](), sampler.Integer)
				covered = append(covered, field.Name)
			}
		}
		sampler.Set(&s, sdk.Opt[float64]{})
		require.Zero(t, s)
	}
	var all []string
	for field := range reflect.TypeFor[sdk.Sampling]().Fields() {
		all = append(all, field.Name)
	}
	require.ElementsMatch(t, all, covered)
}

func TestOnlyADryRangeOfZeroMeansTheWholeContext(t *testing.T) {
	for _, c := range []struct{ spelling, sent, want string }{
		{"dry_range", "0", "-1"}, {"dry_range", "0.0", "-1"}, {"dry_range", "64", "64"}, {"dry_range", `"0"`, `"0"`},
		{"dry_penalty_last_n", "0", "0"},
	} {
		require.Equal(t, c.want, string(DRYWindowValue(c.spelling, json.RawMessage(c.sent))), "%+v", c)
	}
}
