package hub

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func pull(t *testing.T, text string) *Snapshot {
	t.Helper()
	src, err := ParseSource(text, t.TempDir())
	require.NoError(t, err)
	snapshot, err := newClient().Refresh(t.Context(), src)
	require.NoError(t, err)
	return snapshot
}

func TestASourceStaysUntilItIsPulled(t *testing.T) {
	for _, source := range []string{testRepo, testRepo + ":Q8_0", testRepo + ":m-Q8_0.gguf"} {
		for _, recorded := range []bool{true, false} {
			for _, fetch := range []func(*testing.T, string) *Snapshot{resolve, pull} {
				m := newMockHub(t)
				m.push("main", contents{"m-Q8_0.gguf": "first"})
				resolve(t, source)
				if !recorded {
					require.NoError(t, os.RemoveAll(m.cached("tacho")))
				}
				for _, other := range []string{"Q6_K", "Q5_0"} {
					m.push("main", contents{"m-Q8_0.gguf": "second", "m-" + other + ".gguf": other})
					fetch(t, testRepo+":"+other)
				}
				m.take()
				requireGives(t, source, "first")
				requireGives(t, testRepo+":Q6_K", "Q6_K")
				require.Empty(t, m.take())

				pull(t, source)
				requireGives(t, source, "second")
			}
		}
	}
}

func TestCheckpointsAndAddOnsOutliveAnUpdate(t *testing.T) {
	m := newMockHub(t)
	first := m.push("main", named("config.json model.safetensors mmproj-F16.gguf"))
	resolve(t, testRepo)
	projector, err := addOn(t, "")
	require.NoError(t, err)
	m.push("main", contents{"config.json": "new", "model.safetensors": "new", "mmproj-F16.gguf": "new", "mtp-Q8_0.gguf": "new"})
	resolve(t, testRepo+":mtp-Q8_0.gguf")

	t.Setenv("HF_HUB_OFFLINE", "1")
	require.Equal(t, first, resolve(t, testRepo).Source.Revision)
	again, err := addOn(t, "")
	require.NoError(t, err)
	require.Equal(t, projector, again)
}

func TestASmallModelPulledByNameIsNotTheDefault(t *testing.T) {
	m, large := newMockHub(t), strings.Repeat("8", 100)
	m.push("main", contents{"m-8b-Q4_K_M.gguf": large, "m-0.6b-Q8_0.gguf": "small"})
	pull(t, testRepo+":m-0.6b-Q8_0.gguf")
	require.Equal(t, large, read(t, pull(t, testRepo).Source.Path))

	m.cacheUnrecorded(t, "m-0.6b-Q8_0.gguf")
	requireGives(t, testRepo, "small") // as it did in the first release
}

func TestOnlyAPullAddsAProjectorToACachedModel(t *testing.T) {
	m := newMockHub(t)
	m.push("main", visionRepo)
	projector := filepath.Join(filepath.Dir(resolve(t, testRepo).Source.Path), "mmproj-F16.gguf")
	for _, path := range []string{projector, m.cached("blobs", lfsDigest("f16")), m.cached("tacho")} {
		require.NoError(t, os.RemoveAll(path))
	}
	m.take()
	resolve(t, testRepo)
	require.Empty(t, m.take())
	pull(t, testRepo)
	require.Equal(t, "f16", read(t, projector))

	require.NoError(t, os.Truncate(projector, 1))
	resolve(t, testRepo)
	require.Equal(t, "f16", read(t, projector), "a damaged one is mended")
}

func TestAnInterruptedDownloadLosesNoProjector(t *testing.T) {
	m := newMockHub(t)
	m.push("main", visionRepo)
	m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		fails := strings.Contains(r.URL.Path, "mmproj")
		if fails {
			w.WriteHeader(http.StatusBadGateway)
		}
		return fails
	}
	requireFails(t, testRepo, "502")
	m.onCDN(nil)
	require.Equal(t, "f16", read(t, filepath.Dir(resolve(t, testRepo).Source.Path), "mmproj-F16.gguf"))
}

func TestEachModelBringsItsOwnProjector(t *testing.T) {
	m := newMockHub(t)
	m.push("main", named("m-1b-Q4_K_M.gguf m-8b-Q4_K_M.gguf mmproj-m-1b-f16.gguf mmproj-m-8b-f16.gguf"))
	for _, model := range []string{"m-1b", "m-8b"} {
		resolve(t, testRepo+":"+model+"-Q4_K_M.gguf")
		require.ElementsMatch(t, []string{model + "-Q4_K_M.gguf", "mmproj-" + model + "-f16.gguf"}, m.weightsTaken())
	}
}
