package libs

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

func TestABuildInstalledByNameServesAnotherMachine(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has CUDA builds")
	}
	withoutTools(t)
	mock, dir := mockRelease(t, loadableLibrary(t)), t.TempDir()
	folder, err := Install(t.Context(), dir, "", "cuda13", quiet)
	require.NoError(t, err)
	require.Len(t, mock.fetched, 2, "the build, and CUDA's libraries")

	mock.Close()
	again, err := Install(t.Context(), dir, "", "cuda13", quiet)
	require.NoError(t, err)
	require.Equal(t, folder, again)
	card := hardware.Machine{Glibc: ubuntu2404, CUDA: hardware.CUDA{Version: 13050, Cards: []hardware.CUDACard{{Name: "H100", Capability: 90}}}}
	found, err := Find(t.Context(), dir, "", GPU{Machine: card, Named: CUDA}, func(stage string) { t.Error(stage) })
	require.NoError(t, err)
	require.Equal(t, Runtime{Dir: folder, Origin: Prebuilt, Backend: CUDA}, found)

	for says, asked := range map[string][2]string{
		`the runtime has no build "cuda"`:          {"", "cuda"},
		`the debian runtime has no build "cuda13"`: {Debian, "cuda13"},
		"is set to the folder":                     {folder, "cpu"},
		"no llama.cpp for Vulkan is available":     {"", "vulkan"},
	} {
		_, err := Install(t.Context(), dir, asked[0], asked[1], quiet)
		require.ErrorContains(t, err, says)
	}
	require.NoDirExists(t, install.Dir(dir, "prebuilt-vulkan"))
}
