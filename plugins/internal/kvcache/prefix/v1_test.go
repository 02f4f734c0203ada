package prefix

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// The first release wrote testdata/v1, for a model whose Identity is zero. Never write it again.
func TestTheFirstReleasesFileOpensWhole(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	s := open(t, Config{Disk: 1 << 20, Dir: dir})

	tokens, bytes := make([]int32, 40), make([]byte, 300)
	for i := range tokens {
		tokens[i] = int32(5000 * i)
	}
	tokens[10], tokens[11] = -1, -1
	for i := range bytes {
		bytes[i] = byte(i)
	}
	want := Prefix{Key: s.Key("ann"), Prompt: 35, Content: Content{Tokens: tokens, Tiles: []Tile{{Start: 10, End: 12, Digest: [32]byte{1, 2, 3}}}}}

	found := s.Find(want, 0)
	require.Len(t, found, 1)
	require.Equal(t, want, found[0].Prefix)
	state, err := s.Load(t.Context(), found[0].Snapshot)
	require.NoError(t, err)
	defer state.Release()
	require.Equal(t, bytes, state.Bytes)
}
