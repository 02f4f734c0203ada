package hub

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var twoTypes = contents{"m-Q8_0.gguf": "eight bits", "sub/m-Q4_0.gguf": "four bits", "mmproj-F16.gguf": "projector"}

func matching(t *testing.T, text string) []Download {
	t.Helper()
	src, err := ParseSource(text, t.TempDir())
	require.NoError(t, err)
	return newClient().Matching(newClient().Downloads(), src)
}

// tryRemove returns why each file was kept, with "" for those that were removed.
func tryRemove(t *testing.T, text string) (map[string]string, error) {
	t.Helper()
	found, kept := matching(t, text), map[string]string{}
	require.Len(t, found, 1)
	return kept, newClient().Remove(found[0], func(o Outcome) { kept[o.Name] += o.Kept })
}

func remove(t *testing.T, text string) map[string]string {
	t.Helper()
	kept, err := tryRemove(t, text)
	require.NoError(t, err)
	return kept
}

// putAsAnother adds a file to a snapshot as another program would, using the blob if that is there.
func (m *mockHub) putAsAnother(t *testing.T, commit, name, data string) string {
	blob, link := m.cached("blobs", lfsDigest(data)), m.cached("snapshots", commit, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(blob), 0o777))
	require.NoError(t, os.MkdirAll(filepath.Dir(link), 0o777))
	if !exists(blob) {
		require.NoError(t, os.WriteFile(blob, []byte(data), 0o666))
	}
	require.NoError(t, os.Symlink("../../blobs/"+lfsDigest(data), link))
	return link
}

func TestRemoveKeepsWhatAnotherSourceUses(t *testing.T) {
	m := newMockHub(t)
	commit := m.push("main", twoTypes)
	m.push("other", contents{"m-Q8_0.gguf": "eight bits"})
	for _, text := range []string{"org/repo", "org/repo:Q4_0", "org/repo:Q8_0", "org/repo@other"} {
		resolve(t, text)
	}
	require.Len(t, newClient().Downloads(), 3, "two of the sources give one file")

	require.Equal(t, map[string]string{"sub/m-Q4_0.gguf": "", "mmproj-F16.gguf": "org/repo:m-Q8_0.gguf uses it"}, remove(t, "org/repo"))
	require.Equal(t, "projector", read(t, m.cached("snapshots", commit, "mmproj-F16.gguf")))
	require.Equal(t, "eight bits", read(t, resolve(t, "org/repo").Source.Path), "the bare name is no longer tied to the removed file")

	require.Equal(t, map[string]string{"m-Q8_0.gguf": "org/repo@other:m-Q8_0.gguf uses it", "mmproj-F16.gguf": ""}, remove(t, "org/repo:q8_0"))
	require.NoFileExists(t, m.cached("refs", "main"))
	m.take()
	other := resolve(t, "org/repo@other").Source.Path
	require.Equal(t, "eight bits", read(t, other))
	require.Empty(t, m.take())

	require.Equal(t, map[string]string{"m-Q8_0.gguf": ""}, remove(t, other))
	require.NoDirExists(t, m.cached())
}

func TestRemoveTakesEveryCommitAndGivesTheRevisionBack(t *testing.T) {
	m := newMockHub(t)
	first := m.push("main", contents{"m-Q8_0.gguf": "old", "m-Q4_0.gguf": "theirs"})
	resolve(t, "org/repo:Q8_0")
	theirs := m.putAsAnother(t, first, "m-Q4_0.gguf", "theirs")
	second := m.push("main", contents{"m-Q8_0.gguf": "newer"})
	_, err := newClient().Refresh(t.Context(), Source{Repo: testRepo, Type: "Q8_0"})
	require.NoError(t, err)
	require.EqualValues(t, len("old"+"newer"), matching(t, "org/repo:Q8_0")[0].Own)

	remove(t, "org/repo:Q8_0")
	blobs, _ := filepath.Glob(m.cached("blobs", "*"))
	require.Len(t, blobs, 1)
	require.Equal(t, "theirs", read(t, theirs))
	require.Equal(t, first, read(t, m.cached("refs", "main")))
	require.NoDirExists(t, m.cached("snapshots", second))
}

func TestRemoveLeavesWhatIsNotProvablyOurs(t *testing.T) {
	const notOurs = "Tacho did not download it"
	var m *mockHub
	var commit, blob string
	for name, c := range map[string]struct {
		// arrange returns a path that must still be read afterwards.
		arrange func() string
		why     string
	}{
		"another program's download": {func() string {
			_, err := newClient().Peek(t.Context(), Source{Repo: testRepo})
			require.ErrorIs(t, err, ErrGGUFNotCached)
			link := m.putAsAnother(t, commit, "m.gguf", weights)
			resolve(t, testRepo)
			return link
		}, notOurs},
		"an earlier release's": {func() string {
			resolve(t, testRepo)
			require.NoError(t, os.RemoveAll(m.cached("tacho")))
			return resolve(t, testRepo).Source.Path
		}, notOurs},
		"edited, or downloaded again": {func() string {
			path := resolve(t, testRepo).Source.Path
			require.NoError(t, os.Chtimes(blob, time.Time{}, time.Now().Add(time.Second)))
			return path
		}, notOurs},
		"another program's snapshot": {func() string {
			resolve(t, testRepo)
			return m.putAsAnother(t, strings.Repeat("a", 40), "m.gguf", weights)
		}, "links to it"},
		"another program's snapshot, which we then used": {func() string {
			resolve(t, testRepo)
			link := m.putAsAnother(t, m.push("main", contents{"m.gguf": weights, "README.md": "new"}), "m.gguf", weights)
			_, err := newClient().Refresh(t.Context(), Source{Repo: testRepo})
			require.NoError(t, err)
			return link
		}, "links to it"},
		"a link to our link": {func() string {
			link := filepath.Join(m.home, "hub", "mine.gguf")
			require.NoError(t, os.Symlink(resolve(t, testRepo).Source.Path, link))
			return link
		}, "links to it"},
		"a blob that is a link out": {func() string {
			path, away := resolve(t, testRepo).Source.Path, filepath.Join(t.TempDir(), "away")
			require.NoError(t, os.Rename(blob, away))
			require.NoError(t, os.Symlink(away, blob))
			return path
		}, notOurs},
		"a folder of blobs that is a link out": {func() string {
			path, away := resolve(t, testRepo).Source.Path, filepath.Join(t.TempDir(), "away")
			require.NoError(t, os.Rename(m.cached("blobs"), away))
			require.NoError(t, os.Symlink(away, m.cached("blobs")))
			return path
		}, notOurs},
	} {
		m = newMockHub(t)
		commit, blob = m.push("main", contents{"m.gguf": weights}), m.cached("blobs", lfsDigest(weights))
		path := c.arrange()
		require.Contains(t, remove(t, testRepo)["m.gguf"], c.why, name)
		require.Equal(t, weights, read(t, path), name)
	}
}

func TestRemoveRefusesARepositoryThatIsALink(t *testing.T) {
	m, _ := newWeightsHub(t)
	path, away := resolve(t, testRepo).Source.Path, filepath.Join(t.TempDir(), "away")
	require.NoError(t, os.Rename(m.cached(), away))
	require.NoError(t, os.Symlink(away, m.cached()))
	_, err := tryRemove(t, testRepo)
	require.ErrorContains(t, err, "follows no link")
	require.Equal(t, weights, read(t, path))
}

func TestRemoveDuringAndAfterAnInterruptedDownload(t *testing.T) {
	m, incomplete := newWeightsHub(t)
	var during error
	m.onCDN(func(w http.ResponseWriter, r *http.Request) {
		during = newClient().Remove(newClient().Downloads()[0], func(Outcome) {})
		cutAfter(4, 4)(w, r)
	})
	requireFails(t, testRepo, "keeps stopping")
	require.ErrorContains(t, during, "is being downloaded")
	require.Equal(t, weights[:4], read(t, incomplete))
	d := matching(t, "org/repo:m.gguf")[0]
	require.True(t, d.Incomplete)
	require.EqualValues(t, 4, d.Own)

	remove(t, "org/repo:m.gguf")
	require.NoDirExists(t, m.cached())
}

func TestAnInterruptedRemovalIsFinishedByTheNext(t *testing.T) {
	m := newMockHub(t)
	m.push("main", twoTypes)
	resolve(t, "org/repo:Q8_0")
	require.Panics(t, func() { _ = newClient().Remove(matching(t, "org/repo:Q8_0")[0], func(Outcome) { panic("killed") }) })
	links, _ := filepath.Glob(m.cached("snapshots", "*"))
	require.Empty(t, links)
	require.NoFileExists(t, m.cached("refs", "main"))

	require.Equal(t, map[string]string{"m-Q8_0.gguf": ""}, remove(t, "org/repo:Q8_0"))
	require.NoDirExists(t, m.cached())
}

func TestASourceWithASchemeIsNeverAPath(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "hf:", "org", "repo"), 0o777))
	src, err := ParseSource("hf://org/repo:Q8_0", dir)
	require.NoError(t, err)
	require.Equal(t, Source{Repo: testRepo, Type: "Q8_0"}, src)
}
