package hub

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// named is a repository whose files hold their own names.
func named(names string) contents {
	files := contents{}
	for name := range strings.FieldsSeq(names) {
		files[name] = name
	}
	return files
}

func requireGives(t *testing.T, text, want string) {
	t.Helper()
	require.Equal(t, want, read(t, resolve(t, text).Source.Path), text)
}

// cacheUnrecorded leaves a file in the cache as the first release did, with no record of the source that chose it.
func (m *mockHub) cacheUnrecorded(t *testing.T, name string) {
	resolve(t, testRepo+":"+name)
	require.NoError(t, os.RemoveAll(m.cached("tacho")))
	m.take()
}

func TestADraftIsNeverTheModel(t *testing.T) {
	for _, draft := range []string{"eagle3-m-Q8_0.gguf", "MTP/mtp-m-Q8_0.gguf"} {
		m := newMockHub(t)
		m.push("main", named("m-MXFP4.gguf mmproj-F16.gguf "+draft))
		requireGives(t, testRepo+":"+draft, draft)
		require.Len(t, m.weightsTaken(), 1, "a side file brings no projector")

		m.cacheUnrecorded(t, draft)
		t.Setenv("HF_HUB_OFFLINE", "1")
		requireFails(t, testRepo, "m-MXFP4.gguf: not in the cache")
		t.Setenv("HF_HUB_OFFLINE", "")
		requireFails(t, testRepo+":Q8_0", "no GGUF of type Q8_0, only MXFP4")
		requireGives(t, testRepo, "m-MXFP4.gguf")
	}
}

func TestACachedHeadWithNoListingIsNotTheModel(t *testing.T) {
	m := newMockHub(t)
	m.push("main", contents{"m-Q3_K_M.gguf": strings.Repeat("3", 100), "m-mtp-Q8_0.gguf": "head"})
	m.cacheUnrecorded(t, "m-mtp-Q8_0.gguf")
	require.NoError(t, os.RemoveAll(m.cached("trees")))
	requireGives(t, testRepo, strings.Repeat("3", 100))
}

const usualTypes = "m-Q4_K_M.gguf m-Q6_K.gguf m-Q8_0.gguf"

func TestACachedModelStays(t *testing.T) {
	for _, offline := range []string{"", "1"} {
		for _, removed := range []string{"tacho", "trees"} {
			m := newMockHub(t)
			m.push("main", named(usualTypes))
			m.cacheUnrecorded(t, "m-Q4_K_M.gguf")
			m.cacheUnrecorded(t, "m-Q8_0.gguf")
			require.NoError(t, os.RemoveAll(m.cached(removed)))
			t.Setenv("HF_HUB_OFFLINE", offline)
			requireGives(t, testRepo, "m-Q8_0.gguf")
			require.Empty(t, m.take())
		}
	}
}

func TestLaterDownloadsChangeNoSource(t *testing.T) {
	m := newMockHub(t)
	m.push("main", named(usualTypes+" m-Q6_K-large.gguf"))
	for range 2 {
		requireGives(t, testRepo, "m-Q4_K_M.gguf")
		requireGives(t, testRepo+":Q8_0", "m-Q8_0.gguf")
		requireGives(t, testRepo+":Q6_K", "m-Q6_K.gguf")
		requireGives(t, testRepo+":m-Q6_K-large.gguf", "m-Q6_K-large.gguf")
	}
}

func TestAnUpdateKeepsTheType(t *testing.T) {
	for _, pulled := range []string{"", "Q4_K_M"} {
		m := newMockHub(t)
		m.push("main", named(usualTypes))
		m.cacheUnrecorded(t, "m-Q8_0.gguf")
		m.push("main", named("v2-Q4_K_M.gguf v2-Q8_0.gguf"))
		_, err := newClient().Refresh(t.Context(), Source{Repo: testRepo, Type: pulled})
		require.NoError(t, err)
		require.Equal(t, "v2-Q8_0.gguf", read(t, pull(t, testRepo).Source.Path))
	}
}

func TestAFileByItsName(t *testing.T) {
	m := newMockHub(t)
	const first = "Q8_0/m-00001-of-00002.gguf"
	m.push("main", named("m-Q4_K_M.gguf a/x.gguf b/x.gguf mmproj-F16.gguf Q8_0/m-00002-of-00002.gguf "+first))
	requireGives(t, testRepo+":m-00002-of-00002.gguf", first)
	require.Equal(t, []string{"m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "mmproj-F16.gguf"}, m.weightsTaken())
	requireGives(t, testRepo+":M-q4_k_m.gguf", "m-Q4_K_M.gguf")
	requireGives(t, m.hub.URL+"/org/repo/tree/main/Q8_0", first)
	requireGives(t, m.hub.URL+"/org/repo/resolve/main/b/x.gguf?download=true", "b/x.gguf")
	requireFails(t, testRepo+":x.gguf", "name one of a/x.gguf, b/x.gguf")
	requireFails(t, testRepo+":y.gguf", "no such file, only "+first)
	requireFails(t, testRepo+":c/", "no GGUF model is in that folder")
}

func TestAnAddressWithSlashesInItsBranch(t *testing.T) {
	m := newMockHub(t)
	m.push("try/new", named("Q8_0/m.gguf"))
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		requireGives(t, m.hub.URL+"/org/repo/blob/try/new/Q8_0/m.gguf", "Q8_0/m.gguf")
		requireGives(t, m.hub.URL+"/org/repo/tree/try/new", "Q8_0/m.gguf")
	}
}

func TestRatesInBranches(t *testing.T) {
	for _, main := range []string{"README.md", "README.md measurement.json", "config.json", "cal_trace.safetensors prompts.json"} {
		m := newMockHub(t)
		m.push("main", named(main))
		m.push("6.0bpw", checkpoint)
		m.push("4.0bpw", checkpoint)
		for _, text := range []string{testRepo, testRepo + ":4.0bpw"} {
			requireFails(t, text, "main holds no model, and the other branches are 4.0bpw, 6.0bpw. Name one, such as org/repo@6.0bpw")
		}
		resolve(t, testRepo+"@4.0bpw")
	}
}

func TestAddOnsAmongOtherFiles(t *testing.T) {
	m := newMockHub(t)
	m.push("main", contents{"m-Q4_K_M.gguf": strings.Repeat("4", 100), "m-lora-F16.gguf": "adapter"})
	m.push("vision", named("m-Q4_K_M.gguf mmproj-F16.gguf mmproj-BF16.gguf style.gguf"))
	for text, want := range map[string]string{
		testRepo: "adapter", testRepo + "@vision:style.gguf": "style.gguf", m.hub.URL + "/org/repo/blob/vision/mmproj-BF16.gguf": "mmproj-BF16.gguf",
	} {
		src, err := ParseSource(text, t.TempDir())
		require.NoError(t, err)
		snapshot, err := newClient().ResolveAddOn(t.Context(), src)
		require.NoError(t, err)
		require.Equal(t, want, read(t, snapshot.Source.Path))
		require.Len(t, m.weightsTaken(), 1)
	}
	resolve(t, testRepo+"@vision")
	require.Equal(t, []string{"m-Q4_K_M.gguf"}, m.weightsTaken(), "the cached projector will do")
}

func TestAnotherCachedModelIsNotTheDefault(t *testing.T) {
	m := newMockHub(t)
	m.push("main", named(usualTypes+" small-Q4_0.gguf"))
	m.cacheUnrecorded(t, "small-Q4_0.gguf")
	requireGives(t, testRepo, "m-Q4_K_M.gguf")
}
