package checkpoint_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/sdk"
)

// loadAnother ends the engines that use a store, and has a new one load an unrelated GGUF file.
func loadAnother(t *testing.T, private string) {
	checkpoint.EndUse(private)
	prepare(t, sdk.Source{Path: toF16(t, newTiny(t).write(t))}, private)
}

// onDisk puts a checkpoint at MOUNT/models/tiny.
func onDisk(t *testing.T) (mount, dir string) {
	mount = filepath.Join(t.TempDir(), "disk")
	dir = filepath.Join(mount, "models", "tiny")
	require.NoError(t, os.CopyFS(dir, os.DirFS(newTiny(t).write(t))))
	return mount, dir
}

func editOrigins(t *testing.T, private, from, to string) {
	paths, _ := filepath.Glob(filepath.Join(private, "origins", "*", "*"))
	require.Len(t, paths, 1)
	require.Contains(t, read(t, paths[0]), from)
	put(t, filepath.Dir(paths[0]), filepath.Base(paths[0]), strings.Replace(read(t, paths[0]), from, to, 1))
}

func TestWhichConversionsAreSwept(t *testing.T) {
	version := func(n int) string { return fmt.Sprintf(`"Version":%d`, convert.Version+n) }
	var mount, dir, private, made string
	for name, c := range map[string]struct {
		change func() error
		why    string
	}{
		"nothing":            {func() error { return nil }, ""},
		"deleted":            {func() error { return os.RemoveAll(dir) }, "deleted"},
		"its parent deleted": {func() error { return os.RemoveAll(filepath.Dir(dir)) }, "deleted"},
		"a shard deleted":    {func() error { return os.Remove(filepath.Join(dir, shard2)) }, "deleted"},
		"a shard cut":        {func() error { return os.Truncate(filepath.Join(dir, shard2), 10) }, "changed"},
		"an older converter": {func() error { editOrigins(t, private, version(0), version(-1)); return nil }, "older converter"},
		"a newer converter":  {func() error { editOrigins(t, private, version(0), version(1)); return nil }, ""},
		"a damaged record":   {func() error { editOrigins(t, private, "{", ""); return os.RemoveAll(dir) }, ""},
		"no record":          {func() error { return os.RemoveAll(filepath.Join(private, "origins")) }, ""},
		"an empty mount point in its place": {func() error {
			require.NoError(t, os.Rename(mount, mount+"-away"))
			return os.Mkdir(mount, 0o755)
		}, ""},
		"a link to a disk that is away": {func() error {
			require.NoError(t, os.Remove(filepath.Join(dir, shard2)))
			return os.Symlink(mount+"-away", filepath.Join(dir, shard2))
		}, ""},
		"deleted, with a copy in use": {func() error {
			_, other := onDisk(t)
			prepare(t, sdk.Source{Path: other, Type: "F16"}, private)
			return os.RemoveAll(dir)
		}, ""},
		"deleted, with the conversion served as a file": {func() error {
			prepare(t, sdk.Source{Path: made}, private)
			return os.RemoveAll(dir)
		}, ""},
	} {
		mount, dir = onDisk(t)
		private = t.TempDir()
		made, _ = prepare(t, sdk.Source{Path: dir, Type: "F16"}, private)
		require.NoError(t, c.change(), name)
		require.Contains(t, checkpoint.Store(private).List()[0].Unreachable, c.why, name)
		loadAnother(t, private)
		if c.why == "" {
			require.FileExists(t, made, name)
		} else {
			require.NoFileExists(t, made, name)
			require.NoDirExists(t, filepath.Join(private, "origins", filepath.Base(made)), name)
		}
	}
}

func TestAConversionInUseIsSweptOnlyAfterwards(t *testing.T) {
	src, private := sdk.Source{Path: newTiny(t).write(t)}, t.TempDir()
	old, _ := prepare(t, src, private)
	rewrite(t, src.Path, shard2, "\x3e", "\x3d")
	fresh, _ := prepare(t, src, private)
	requireOnly(t, private, old, fresh)

	checkpoint.EndUse(private)
	prepare(t, src, private)
	requireOnly(t, private, fresh)
}

func TestAMovedSourceKeepsItsConversion(t *testing.T) {
	mount, dir := onDisk(t)
	private := t.TempDir()
	prepare(t, sdk.Source{Path: dir}, private)
	checkpoint.EndUse(private)
	require.NoError(t, os.Rename(dir, filepath.Join(mount, "tiny")))
	_, stages := prepare(t, sdk.Source{Path: filepath.Join(mount, "tiny")}, private)
	require.Empty(t, stages)
}

func TestAConversionWithNoRecordGoesWhenItIsReplaced(t *testing.T) {
	private := t.TempDir()
	kept := []string{"Tiny-Llama-Q4_0-0123456789ab.gguf", "Other-Q8_0-0123456789ab.gguf", "Tiny-Llama-Q8_0-mine.gguf"}
	put(t, private, "models/Tiny-Llama-Q8_0-0123456789ab.gguf", "old")
	for i, name := range kept {
		put(t, private, "models/"+name, "old")
		kept[i] = filepath.Join(private, "models", name)
	}
	made, _ := prepare(t, sdk.Source{Path: newTiny(t).write(t)}, private)
	requireOnly(t, private, append(kept, made)...)
}

func TestRemovingAConversion(t *testing.T) {
	src, store := sdk.Source{Path: newTiny(t).write(t)}, checkpoint.Store(t.TempDir())
	made, err := checkpoint.Prepare(t.Context(), src, string(store), func(string) {
		require.ErrorContains(t, store.Remove(store.List()[0].Name), "is being converted")
	})
	require.NoError(t, err)
	name := filepath.Base(made)
	want := checkpoint.Conversion{Name: name, Path: made, Type: "Q8_0", Size: int64(len(read(t, made))), Sources: []string{src.Path}}
	require.Equal(t, []checkpoint.Conversion{want}, store.List())

	require.ErrorContains(t, store.Remove("../models/"+name), "there is no conversion")
	require.NoError(t, store.Remove(name))
	require.Empty(t, store.List())
	requireOnly(t, string(store))
}
