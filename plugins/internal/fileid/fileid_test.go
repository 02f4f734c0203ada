package fileid

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// put writes a file with the time that Nix gives to all of them.
func put(t *testing.T, path string, content []byte) string {
	require.NoError(t, os.WriteFile(path, content, 0o644))
	require.NoError(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
	return path
}

func identify(t *testing.T, dir string, paths ...string) ID {
	id, err := Of(t.Context(), dir, paths...)
	require.NoError(t, err)
	return id
}

// isSaved relies on reading being the only step that a cancelled context stops.
func isSaved(t *testing.T, dir, path string) bool {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Of(ctx, dir, path)
	return err == nil
}

func TestAnyByteChangesTheSum(t *testing.T) {
	dir, path, content := t.TempDir(), filepath.Join(t.TempDir(), "model"), make([]byte, chunkBytes+5)
	seen := map[[32]byte]bool{identify(t, dir, put(t, path, content)).Sum: true}
	for i, at := range []int{0, chunkBytes - 1, chunkBytes, len(content) - 1} {
		content[at]++
		if i%2 == 0 {
			put(t, path, content)
		} else {
			require.NoError(t, os.Rename(put(t, path+".new", content), path))
		}
		seen[identify(t, dir, path).Sum] = true
		require.Len(t, seen, i+2, "byte %d", at)
	}
}

func TestTheSumIsOfContentAlone(t *testing.T) {
	dir, files := t.TempDir(), t.TempDir()
	file := func(name, content string) string { return put(t, filepath.Join(files, name), []byte(content)) }
	a, b := file("a", "xy"), file("b", "z")
	want := identify(t, dir, a, b).Sum
	require.NoError(t, os.Chmod(a, 0o400))
	require.NoError(t, os.Chtimes(a, time.Now(), time.Now()))
	require.Equal(t, want, identify(t, dir, a, file("copy", "z")).Sum)
	require.Equal(t, want, identify(t, filepath.Join(b, "unwritable"), a, b).Sum)
	require.NotEqual(t, want, identify(t, dir, b, a).Sum)
	require.NotEqual(t, want, identify(t, dir, file("c", "x"), file("d", "yz")).Sum)
}

func TestAFileIsReadOnce(t *testing.T) {
	dir, path := t.TempDir(), put(t, filepath.Join(t.TempDir(), "model"), []byte("weights"))
	require.False(t, isSaved(t, dir, path))
	id := identify(t, dir, path)
	require.True(t, isSaved(t, dir, path))
	require.Equal(t, id, identify(t, dir, path))

	for _, damaged := range [][]byte{nil, []byte("abcd"), make([]byte, 64)} {
		put(t, id.files[0].savedAt(dir), damaged)
		require.Equal(t, id, identify(t, dir, path))
	}
}

func TestStampsOfImagesAreNotBelieved(t *testing.T) {
	for name, s := range map[string]stamp{
		"squashfs": {mtime: 1e18, ctime: 1e18},
		"exFAT":    {mtime: 1e18 + 1e7, ctime: 1e18 + 1e7},
		"erofs":    {mtime: 1e18 + 1, ctime: 1e18 + 1, image: true},
	} {
		dir, f := t.TempDir(), file{path: "model", stamp: s, digest: "00"}
		f.save(dir)
		require.NoFileExists(t, f.savedAt(dir), name)
	}
}

func TestVerifySeesAFileThatWasPutBack(t *testing.T) {
	path := put(t, filepath.Join(t.TempDir(), "model"), []byte("old"))
	id := identify(t, t.TempDir(), path)
	require.NoError(t, id.Verify(t.Context()))
	for _, content := range []string{"new", "old"} {
		put(t, path, []byte(content))
		require.ErrorIs(t, id.Verify(t.Context()), ErrChanged)
	}
	require.ErrorIs(t, id.files[0].read(t.Context()), ErrChanged)
}

func TestOnlyRegularFilesAreRead(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	_, err := Of(t.Context(), t.TempDir(), pipe)
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NoError(t, unix.Mkfifo(pipe, 0o600))
	_, err = Of(t.Context(), t.TempDir(), pipe)
	require.ErrorContains(t, err, pipe+": not a regular file")
}
