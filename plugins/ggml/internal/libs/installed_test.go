package libs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
)

// installCUDA fakes an installed build with that CUDA toolkit in the folder.
func installCUDA(t *testing.T, folder string, toolkit hardware.Version) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("CUDA's runtime is made with a C compiler")
	}
	require.NoError(t, os.Mkdir(folder, 0o755))
	for _, name := range append([]string{"ggml-cuda", "ggml-cpu"}, libraries...) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, "lib"+name+".so"), loadableLibrary(t), 0o755))
	}
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", filepath.Join(folder, fmt.Sprint("libcudart.so.", int(toolkit/1000))), "-x", "c", "-")
	cc.Stdin = strings.NewReader(fmt.Sprintf("int cudaRuntimeGetVersion(int *v) { *v = %d; return 0; }", toolkit))
	out, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestAnInstalledBuildIsHeldToItsOwnNeeds(t *testing.T) {
	onAMD64(t)
	for name, c := range map[string]struct {
		folder  string
		toolkit hardware.Version
		machine hardware.Machine
		serves  bool
	}{
		"the first release's":       {"0.7.0-prebuilt-cuda13", 13040, machine(nvidia("RTX 4090", 89, 13040)), true},
		"an older toolkit's PTX":    {"prebuilt-cuda13", 13020, machine(nvidia("H100", 90, 13020)), true},
		"an older glibc's":          {"prebuilt-cuda12", 12080, machine(nvidia("H100", 90, 12080), glibc(debian12)), true},
		"under a newer driver":      {"prebuilt-cuda12", 12080, machine(nvidia("H100", 90, 13050)), true},
		"PTX newer than the driver": {"prebuilt-cuda13", 13040, machine(nvidia("H100", 90, 13020)), false},
		"under CUDA 12":             {"prebuilt-cuda13", 13040, machine(nvidia("RTX 4090", 89, 12080)), false},
		"under driver 535":          {"0.7.0-prebuilt-cuda12", 12080, machine(nvidia("RTX 3090", 86, 12020)), false},
		"with a card that it drops": {"prebuilt-cuda13", 13040, machine(nvidia("P40", 61, 13040)), false},
	} {
		t.Run(name, func(t *testing.T) {
			folder := filepath.Join(t.TempDir(), "llama.cpp-"+c.folder)
			installCUDA(t, folder, c.toolkit)
			r, err := Installed(t.Context(), filepath.Dir(folder), "", GPU{Machine: c.machine})
			if !c.serves {
				require.ErrorIs(t, err, ErrNotInstalled)
				return
			}
			require.NoError(t, err)
			require.Equal(t, Runtime{Dir: folder, Origin: Prebuilt, Backend: CUDA}, r)
		})
	}
}

func TestADamagedBuildNamesItsFolder(t *testing.T) {
	onAMD64(t)
	withoutTools(t)
	library, gpu := loadableLibrary(t), GPU{Machine: machine(nvidia("H100", 90, 12080))}
	mockRelease(t, library)
	for cause, content := range map[string][]byte{
		"libllama.so is missing":        nil,
		"libggml-cpu.so is missing":     nil,
		"libggml-cuda.so is missing":    nil,
		"libllama.so is cut short":      library[:len(library)/4],
		"libcudart.so is cut short":     library[:len(library)/4],
		"libggml.so is no library":      {},
		"libggml-base.so is no library": make([]byte, len(library)),
	} {
		dir := t.TempDir()
		r, err := Find(t.Context(), dir, "", gpu, quiet)
		require.NoError(t, err)
		file := filepath.Join(r.Dir, strings.Fields(cause)[0])
		require.NoError(t, errors.Join(os.Remove(file), os.Remove(file+".0")))
		if content != nil {
			require.NoError(t, os.WriteFile(file, content, 0o755))
		}
		_, err = Find(t.Context(), dir, "", gpu, quiet)
		require.ErrorContains(t, err, cause+". Delete "+r.Dir+" ")
		_, err = Installed(t.Context(), dir, "", gpu)
		require.ErrorContains(t, err, cause+". Delete "+r.Dir+" ")

		require.NoError(t, os.RemoveAll(r.Dir))
		_, err = Find(t.Context(), dir, "", gpu, quiet)
		require.NoError(t, err)
	}
}
