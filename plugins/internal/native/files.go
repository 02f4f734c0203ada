package native

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

// Files records the identity of the files at some paths. A load opens each path several times, so it records them
// before the first read and verifies them after the last.
type Files map[string][]stat

// stat is one version of a file or of a symbolic link.
type stat struct {
	inode              uint64
	size, mtime, ctime int64
}

func statOf(s *unix.Stat_t) stat { return stat{s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano()} }

// Add records the paths that are new. A missing file is recorded as missing, and its reader reports the error.
func (f Files) Add(paths ...string) {
	for _, path := range paths {
		if _, known := f[path]; !known {
			f[path] = resolve(path)
		}
	}
}

// Verify fails if a file, or a link on the way to it, was changed or replaced, even if it was then put back.
// It also fails on a file that may be half written.
func (f Files) Verify() error {
	for path, before := range f {
		if !slices.Equal(before, resolve(path)) {
			return sdk.Errorf(sdk.Unavailable, "%s: it changed while the model was loading", path)
		}
		if hasWriter(path) {
			return sdk.Errorf(sdk.Unavailable, "%s: a program has it open for writing", path)
		}
	}
	return nil
}

func resolve(path string) []stat {
	var s unix.Stat_t
	if unix.Stat(path, &s) != nil {
		return nil
	}
	return append(links(path), statOf(&s))
}

// links lists the symbolic links that a path passes through.
func links(path string) (found []stat) {
	const most = 255 // This ends a loop.
	for paths := []string{path}; len(paths) > 0 && len(found) < most; paths = paths[1:] {
		for path := paths[0]; path != filepath.Dir(path); path = filepath.Dir(path) {
			var s unix.Stat_t
			target, err := os.Readlink(path)
			if err != nil || unix.Lstat(path, &s) != nil {
				continue
			}
			if !filepath.IsAbs(target) {
				dir, _ := filepath.EvalSymlinks(filepath.Dir(path))
				target = filepath.Join(dir, target)
			}
			found, paths = append(found, statOf(&s)), append(paths, target)
		}
	}
	return found
}

// Identify names the files that a model's snapshots depend on, if the prompt cache uses the disk.
func Identify(ctx context.Context, r sdk.OpenRequest, paths []string) (prefix.Identity, error) {
	if r.Model.Cache.Disk == 0 {
		return prefix.Identity{}, nil
	}
	r.Progress("identifying the files")
	return prefix.Identify(ctx, filepath.Join(r.Dir, "digests"), paths)
}
