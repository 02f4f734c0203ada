package native

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/sdk"
)

// nixTime is the time of every file in a Nix store.
var nixTime = time.Unix(1, 0)

func put(t *testing.T, path, content string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(t, os.Chtimes(path, nixTime, nixTime))
	return path
}

// tick outlasts a step of the clock that older kernels stamp files by.
func tick() { time.Sleep(20 * time.Millisecond) }

func onlyOnLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
}

func watchNew(t *testing.T, lost func(error)) (*Watch, string) {
	dir := t.TempDir()
	path := put(t, filepath.Join(dir, "model.gguf"), "old")
	w, err := NewWatch([]string{put(t, filepath.Join(dir, "first.gguf"), "first"), path}, lost)
	require.NoError(t, err)
	t.Cleanup(w.Close)
	require.NoError(t, w.Check())
	tick()
	return w, path
}

func TestAWatchFindsEveryWrite(t *testing.T) {
	for name, write := range map[string]func(t *testing.T, path string){
		"truncated":     func(t *testing.T, path string) { require.NoError(t, os.Truncate(path, 1)) },
		"the same time": func(t *testing.T, path string) { put(t, path, "new") },
		"and chmod":     func(t *testing.T, path string) { require.NoError(t, os.Chmod(put(t, path, "new"), 0o400)) },
		"and deleted":   func(t *testing.T, path string) { require.NoError(t, os.Remove(put(t, path, "new"))) },
		"through a link": func(t *testing.T, path string) {
			require.NoError(t, os.Link(path, path+"2"))
			put(t, path+"2", "new")
		},
		"through a map": func(t *testing.T, path string) {
			file, err := os.OpenFile(path, os.O_RDWR, 0)
			require.NoError(t, err)
			t.Cleanup(func() { file.Close() })
			data, err := unix.Mmap(int(file.Fd()), 0, 3, unix.PROT_WRITE, unix.MAP_SHARED)
			require.NoError(t, err)
			copy(data, "new")
			require.NoError(t, unix.Munmap(data))
		},
	} {
		for _, withEvents := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				lost := 0
				w, path := watchNew(t, func(error) { lost++ })
				if !withEvents {
					w.mu.Lock()
					w.events.close()
					w.mu.Unlock()
				}
				write(t, path)
				for range 2 {
					require.EqualError(t, w.Check(), "model.gguf was overwritten while its model was loaded")
				}
				require.Equal(t, 1, lost)
			})
		}
	}
}

func TestAWatchIgnoresWhatLeavesTheBytes(t *testing.T) {
	onlyOnLinux(t)
	w, path := watchNew(t, func(error) {})
	for i, change := range []func() error{
		func() error { return os.Chmod(path, 0o400) },
		func() error { return os.Link(path, path+".link") },
		func() error { return os.Rename(path+".link", path+".moved") },
		func() error { return os.Rename(put(t, path+".new", "new"), path) },
		func() error { return os.WriteFile(path, []byte("newer"), 0o600) },
		func() error { return os.Remove(path + ".moved") },
	} {
		require.NoError(t, change())
		require.NoError(t, w.Check(), i)
	}
}

func TestAnIdleWatchFindsAWrite(t *testing.T) {
	t.Parallel()
	lost := make(chan error, 1)
	_, path := watchNew(t, func(err error) { lost <- err })
	put(t, path, "new")
	require.ErrorContains(t, <-lost, "was overwritten")
}

// scripted is a model whose load does what it is told.
type scripted struct {
	sdk.Backend
	during func()
	closed *int
}

func (s scripted) Close(context.Context) error { *s.closed++; return nil }

type scriptedLoad struct{ scripted }

func (s scriptedLoad) Load(context.Context, sdk.OpenRequest) (sdk.Backend, error) {
	s.during()
	return s.scripted, nil
}

func (scriptedLoad) Close() {}

func TestALoadReadsOneVersionOfItsFiles(t *testing.T) {
	point := func(link, target string) {
		require.NoError(t, os.Symlink(target, link+".new"))
		require.NoError(t, os.Rename(link+".new", link))
	}
	for name, change := range map[string]func(dir string){
		"written":  func(dir string) { put(t, dir+"/a/blob", "new") },
		"replaced": func(dir string) { require.NoError(t, os.Rename(dir+"/b/blob", dir+"/a/blob")) },
		"moved and back": func(dir string) {
			require.NoError(t, os.Rename(dir+"/a/blob", dir+"/a/away"))
			require.NoError(t, os.Rename(dir+"/a/away", dir+"/a/blob"))
		},
		"its link, and back":     func(dir string) { point(dir+"/a/model", "../b/blob"); point(dir+"/a/model", "next") },
		"a later link, and back": func(dir string) { point(dir+"/a/next", "../b/blob"); point(dir+"/a/next", "blob") },
		"its folder, and back":   func(dir string) { point(dir+"/current", "b"); point(dir+"/current", "a") },
	} {
		for _, duringLoad := range []bool{false, true} {
			dir, checks, closed := t.TempDir(), 0, 0
			put(t, dir+"/a/blob", "old")
			put(t, dir+"/b/blob", "new")
			point(dir+"/a/next", "blob")
			point(dir+"/a/model", "next")
			point(dir+"/current", "a")
			tick()
			model := scripted{during: func() {}, closed: &closed}
			loader := Loader{Check: func(_ context.Context, _ sdk.OpenRequest, files Files) (Prepared, error) {
				checks++
				files.Add(dir + "/current/model")
				return &scriptedLoad{model}, nil
			}}
			if duringLoad {
				model.during = func() { change(dir) }
			}
			require.NoError(t, loader.Prepare(t.Context(), sdk.OpenRequest{}))
			if !duringLoad {
				change(dir)
			}
			_, err := loader.Open(t.Context(), sdk.OpenRequest{})
			if duringLoad {
				require.ErrorContains(t, err, "current/model: it changed while the model was loading", name)
				require.Equal(t, []int{1, 1}, []int{checks, closed}, name)
			} else {
				require.NoError(t, err, name)
				require.Equal(t, []int{2, 0}, []int{checks, closed}, name)
			}
		}
	}
}

func TestAHalfWrittenFileIsRefused(t *testing.T) {
	onlyOnLinux(t)
	path, files := put(t, filepath.Join(t.TempDir(), "model.gguf"), "old"), Files{}
	writer, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	files.Add(path)
	require.ErrorContains(t, files.Verify(), "model.gguf: a program has it open for writing")
	require.NoError(t, writer.Close())
	require.NoError(t, files.Verify())
}
