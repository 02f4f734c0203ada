package prefix

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func storeFor(t *testing.T, dir, path string, content []byte) (*Store, Identity) {
	require.NoError(t, os.WriteFile(path, content, 0o600))
	require.NoError(t, os.Chtimes(path, startTime, startTime))
	id, err := Identify(t.Context(), filepath.Join(dir, "digests"), []string{path})
	require.NoError(t, err)
	return open(t, Config{Disk: 1 << 20, Dir: dir, Model: id}), id
}

func TestOneChangedByteIsAMiss(t *testing.T) {
	dir, path, weights := t.TempDir(), filepath.Join(t.TempDir(), "model.gguf"), make([]byte, 4<<20)
	s, _ := storeFor(t, dir, path, weights)
	put(t, s, 'a', 100, 0)
	s, _ = storeFor(t, dir, path, weights)
	require.Equal(t, "a", loadable(t, s))
	weights[5000]++
	s, _ = storeFor(t, dir, path, weights)
	require.Empty(t, loadable(t, s))
}

// Release 3317ee8 could save what it computed from an overwritten model under the original's size, time and samples.
func TestSnapshotsOfSampledFilesAreDeleted(t *testing.T) {
	dir, path, weights := t.TempDir(), filepath.Join(t.TempDir(), "model.gguf"), []byte("weights")
	_, sampled := storeFor(t, dir, path, weights)
	sampled.version = sha256.Sum256(fmt.Appendf(nil, "%d %d\n%s", len(weights), startTime.UnixNano(), weights))
	put(t, open(t, Config{Disk: 1 << 20, Dir: dir, Model: sampled}), 'a', 100, 0)
	paths, _ := snapshots(dir)
	require.Len(t, paths, 1)
	s, _ := storeFor(t, dir, path, weights)
	require.Empty(t, loadable(t, s))
	require.NoFileExists(t, paths[0])
}
