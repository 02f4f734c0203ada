package engine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

func TestInspectExpectsAGPUOnlyIfOneIsNamed(t *testing.T) {
	cudatest.Driver(t) // A process looks for the driver only once.
	dir := testmodel.References(t)[0].Write(t)
	inspected := func(kvTokens int, devices ...string) sdk.Info {
		info, err := inspect(t.Context(), sdk.ModelSpec{Source: sdk.Source{Path: dir}, KVTokens: kvTokens, Devices: devices})
		require.NoError(t, err)
		return info
	}
	require.Greater(t, inspected(64).RAM.Or(0), inspected(32).RAM.Or(0))
	require.False(t, inspected(32).VRAM.IsSet())
	// Three layers of six heads, each padded to 64, have keys and values of two bytes. The page tables add a little.
	require.InEpsilon(t, 32*3*6*64*2*2, inspected(64, "cuda:0").VRAM.Or(0)-inspected(32, "cuda:0").VRAM.Or(0), 0.01)
	require.Positive(t, inspected(32, "cuda:0").RAM.Or(0), "the embedding is in RAM")

	require.NoError(t, os.Remove(filepath.Join(dir, "model.safetensors")))
	require.False(t, inspected(32).RAM.IsSet())
}
