package bounded

import (
	"testing"

	"github.com/ardanlabs/jinja"
	"github.com/stretchr/testify/require"
)

func TestUndefinedIsIterable(t *testing.T) {
	require.Equal(t, "True False False True True x is iterable", rendered(t,
		`{{ x is iterable }} {{ x is not iterable }} {{ none is iterable }} {{ not 1 is iterable }} `+
			`{{ "" is iterable and [] is iterable }} {{ "x is iterable" }}`))
}

func TestToJSONWithArgumentsIsTheCallers(t *testing.T) {
	require.Equal(t, "1 ours:2 | tojson()", rendered(t, `{{ 1 | tojson }} {{ 2 | tojson(indent=1) }} {{ "| tojson()" }}`))
}

// When this fails, a new version of the library has made part of builtins.go needless.
func TestTheLibraryStillNeedsTheRedirects(t *testing.T) {
	plain, err := jinja.Compile(`{{ x is iterable }} {{ 1 | tojson(indent=1) }}`)
	require.NoError(t, err)
	text, err := plain.RenderValues(map[string]jinja.Value{"tojson": compile(t, "x").toJSON})
	require.NoError(t, err)
	require.Equal(t, "False 1", text)
}
