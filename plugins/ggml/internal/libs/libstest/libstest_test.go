package libstest_test

import (
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"

	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
)

func TestMain(m *testing.M) { libstest.Main(m) }

func TestLibraryIsReadyOnSIMDKernels(t *testing.T) {
	require.Equal(t, libstest.Runtime().Dir, llama.LibPath())
	require.Nil(t, libstest.Runtime().Relaunch())
	require.NotZero(t, llama.GGMLBackendDeviceCount())
	if cpu.X86.HasAVX2 {
		require.Contains(t, llama.PrintSystemInfo(), "AVX2 = 1")
	}
}
