//go:build full

package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

func TestEveryCacheIsAsPlanned(t *testing.T) {
	for _, name := range testmodel.Architectures(t) {
		t.Run(name, func(t *testing.T) {
			path := testmodel.Architecture(t, name)
			if err := prepareSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: path}}); err != nil {
				require.Equal(t, sdk.Unsupported, sdk.AsError(err).Kind, err)
				t.Skip(err)
			}
			requirePlanned(t, path)
			requireAsLeanAsPeer(t, path)
		})
	}
}
