package hub

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
)

const withHeads = "m-Q4_K_M.gguf MTP/mtp-m-BF16.gguf MTP/mtp-m-Q8_0.gguf mtp-other-Q4_0.gguf eagle3-m-Q4_0.gguf"

func TestAModelBringsItsHead(t *testing.T) {
	m := newMockHub(t)
	m.push("main", named(withHeads))
	require.NoError(t, resolve(t, testRepo).FetchHead(t.Context(), false))
	require.Equal(t, []string{"m-Q4_K_M.gguf", "mtp-m-Q8_0.gguf"}, m.weightsTaken())
	for _, removed := range []string{"nothing", "trees"} {
		require.NoError(t, os.RemoveAll(m.cached(removed)))
		require.NoError(t, resolve(t, testRepo).FetchHead(t.Context(), true))
		require.Empty(t, m.take())
	}
}

func TestACachedHeadOfAnyTypeWillDo(t *testing.T) {
	m := newMockHub(t)
	m.push("main", named(withHeads))
	require.NoError(t, resolve(t, testRepo+":mtp-m-BF16.gguf").FetchHead(t.Context(), false))
	require.NoError(t, pull(t, testRepo).FetchHead(t.Context(), true))
	require.Equal(t, []string{"mtp-m-BF16.gguf", "m-Q4_K_M.gguf"}, m.weightsTaken())
}

func TestACachedModelWaitsOnlyForARequiredHead(t *testing.T) {
	for _, removed := range []string{"nothing", "trees"} {
		for _, pulled := range []bool{false, true} {
			m := newMockHub(t)
			m.push("main", named(withHeads))
			resolve(t, testRepo)
			require.NoError(t, os.RemoveAll(m.cached(removed)))
			m.take()
			require.NoError(t, resolve(t, testRepo).FetchHead(t.Context(), false))
			require.Empty(t, m.take())
			if pulled {
				require.NoError(t, pull(t, testRepo).FetchHead(t.Context(), false))
			} else {
				require.NoError(t, resolve(t, testRepo).FetchHead(t.Context(), true))
			}
			require.Equal(t, []string{"mtp-m-Q8_0.gguf"}, m.weightsTaken())
		}
	}
}

func TestAHeadThatFailsToDownload(t *testing.T) {
	m := newMockHub(t)
	m.push("main", named(withHeads))
	var log strings.Builder
	client := newClient()
	client.api.log = hclog.New(&hclog.LoggerOptions{Output: &log})
	model, err := client.Resolve(t.Context(), Source{Repo: testRepo})
	require.NoError(t, err)
	m.onCDN(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	require.NoError(t, model.FetchHead(t.Context(), false))
	require.Regexp(t, `WARN.* the MTP head could not be downloaded.*mtp-m-Q8_0.gguf`, log.String())
	require.ErrorContains(t, model.FetchHead(t.Context(), true), "mtp-m-Q8_0.gguf")

	t.Setenv("HF_HUB_OFFLINE", "1")
	require.NoError(t, resolve(t, testRepo).FetchHead(t.Context(), false))
	require.ErrorContains(t, resolve(t, testRepo).FetchHead(t.Context(), true), "mtp-m-Q8_0.gguf: not in the cache")
}

func TestADraftThatIsNoModel(t *testing.T) {
	for _, c := range []struct{ files, tag, want, err string }{
		{files: "README.md eagle3-m-BF16.gguf eagle3-m-Q8_0.gguf", want: "eagle3-m-Q8_0.gguf"},
		{files: "dflash-m-BF16.gguf dflash-m-Q8_0.gguf", tag: ":BF16", want: "dflash-m-BF16.gguf"},
		{files: "config.json MTP/mtp-m.gguf mmproj-F16.gguf", want: "MTP/mtp-m.gguf"},
		{files: "m-Q4_0.gguf mtp-m-Q8_0.gguf", tag: ":mtp-m-Q8_0.gguf", want: "mtp-m-Q8_0.gguf"},
		{files: "mtp-m-Q8_0.gguf eagle3-m-Q8_0.gguf", err: "name one of eagle3-m-Q8_0.gguf, mtp-m-Q8_0.gguf"},
		{files: "m-Q4_0.gguf mtp-m-Q8_0.gguf"},
		{files: "config.json model.safetensors mtp-m-Q8_0.gguf"},
	} {
		m, folder := newMockHub(t), t.TempDir()
		m.push("main", named(c.files))
		for name := range named(c.files) {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(name), 0o600))
		}
		// The second time it is offline.
		for _, text := range []string{testRepo, testRepo, folder} {
			src, err := ParseSource(text+c.tag, "/")
			require.NoError(t, err)
			snapshot, err := newClient().OrDrafts().Resolve(t.Context(), src)
			if c.err != "" {
				require.ErrorContains(t, err, c.err)
				continue
			}
			require.NoError(t, err, c.files)
			if c.want == "" {
				require.NotContains(t, snapshot.Source.Path, "mtp-")
			} else {
				require.Equal(t, c.want, read(t, snapshot.Source.Path))
			}
			if text == testRepo {
				require.Equal(t, c.want != "", snapshot.IsDraft, c.files)
			}
			t.Setenv("HF_HUB_OFFLINE", "1")
		}
	}
}

func TestAFolderOfDraftsInAModelsRepository(t *testing.T) {
	m := newMockHub(t)
	m.push("main", named(withHeads))
	snapshot, err := newClient().OrDrafts().Resolve(t.Context(), Source{Repo: testRepo, File: "MTP/"})
	require.NoError(t, err)
	require.Equal(t, "MTP/mtp-m-Q8_0.gguf", read(t, snapshot.Source.Path))
	requireGives(t, testRepo, "m-Q4_K_M.gguf")
}
