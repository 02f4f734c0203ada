package config

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

func TestEachSamplerIsADefaultThatPresetsInherit(t *testing.T) {
	for _, sampler := range requestkey.Samplers {
		with := func(value int) (d Defaults) {
			index, declared := defaultsFields[sampler.Name()]
			require.True(t, declared, "Defaults needs a field for %s", sampler.Name())
			field := reflect.ValueOf(&d).Elem().Field(index)
			field.Set(reflect.New(field.Type().Elem()))
			field.Elem().Set(reflect.ValueOf(value).Convert(field.Type().Elem()))
			return d
		}
		require.Equal(t, sdk.Some(1.0), sampler.Get(new(Defaults{}.over(with(1)).Sampling())), sampler.Name())
		require.Equal(t, sdk.Some(0.0), sampler.Get(new(with(0).over(with(1)).Sampling())), sampler.Name())
	}
}
