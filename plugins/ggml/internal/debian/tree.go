// Package debian unpacks Debian testing's build of llama.cpp, with the glibc that it needs, into a private folder. It
// needs no root, and leaves the system's packages and apt state alone. Start at [Tree.Install].
package debian

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// platform is zero where Debian's build cannot be used.
var platform = map[string]struct{ triplet, loader string }{
	"linux/amd64": {"x86_64-linux-gnu", "ld-linux-x86-64.so.2"},
	"linux/arm64": {"aarch64-linux-gnu", "ld-linux-aarch64.so.1"},
}[runtime.GOOS+"/"+runtime.GOARCH]

// Tree is the root folder of unpacked packages.
type Tree string

// LibDir holds the libraries, ggml's CPU variants and the loader.
func (t Tree) LibDir() string { return filepath.Join(string(t), "usr", "lib", platform.triplet) }

// Loader is the tree's ld.so. Only a program that it started can use the tree's libraries.
func (t Tree) Loader() string { return filepath.Join(t.LibDir(), platform.loader) }

// Exists reports whether the folder is such a tree.
func (t Tree) Exists() bool {
	info, err := os.Stat(t.Loader())
	return err == nil && !info.IsDir()
}

// Command returns the words that, followed by a program and its arguments, run it on the tree's libraries.
// The loader then ignores LD_LIBRARY_PATH: it looks in the tree, in the further folders, and in the system's cache.
func (t Tree) Command(further ...string) []string {
	folders := append([]string{t.LibDir(), filepath.Join(t.LibDir(), "llama")}, further...)
	return []string{t.Loader(), "--library-path", strings.Join(folders, ":")}
}

// Install makes the tree, unless it is there, from the suite's version of llama.cpp and any extra packages.
// Name a backend without ggml's soname: libggml-backend-vulkan.
func (t Tree) Install(ctx context.Context, extra ...string) error {
	if platform.triplet == "" {
		return fmt.Errorf("there is no build for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return install.Once(ctx, string(t), func(staging string) error {
		if err := unpack(ctx, staging, extra); err != nil {
			return err
		}
		return Tree(staging).link()
	})
}

// link puts everything in one folder under plain names. That is where yzma looks, and also where
// the tools look for CPU variants: beside their executable, which is the loader.
func (t Tree) link() error {
	lib, links := os.DirFS(t.LibDir()), map[string]string{}
	for _, name := range []string{"libggml.so", "libggml-base.so", "libllama.so", "libmtmd.so"} {
		if versions, _ := fs.Glob(lib, name+".*"); len(versions) > 0 {
			links[name] = versions[0]
		}
	}
	backends, _ := fs.Glob(lib, "ggml/backends*/*")
	for _, backend := range backends {
		links[filepath.Base(backend)] = backend
	}
	if links["libllama.so"] == "" {
		return fmt.Errorf("the packages of the suite %s hold no libllama", suite)
	}
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(t.LibDir(), name)); err != nil {
			return err
		}
	}
	return nil
}
