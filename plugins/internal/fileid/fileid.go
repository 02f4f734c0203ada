// Package fileid identifies files by their content, so that what was computed from them can be stored under that
// identity. Start at [Of].
//
// A file is read in full once. Its digest is then saved under its inode and change time, which the kernel moves at
// every write and no program can set back. Where that time proves nothing, as in a squashfs image, it is read each time.
package fileid

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// ErrChanged is in an [*fs.PathError] that names the file.
var ErrChanged = errors.New("it changed while it was being read")

const (
	// chunkBytes is the part of a file that one thread hashes.
	chunkBytes = 16 << 20
	// clockTick is longer than the steps of the clock that stamps files. Two writes within a step get one time.
	clockTick = 20 * time.Millisecond
)

// ID is the identity of a list of files.
type ID struct {
	// Sum depends on the files' bytes and their order, and not on their names, times or modes.
	Sum [sha256.Size]byte

	dir   string
	files []file
}

type file struct {
	path   string
	stamp  stamp
	digest string
}

// Of identifies regular files. It saves their digests in dir, which it creates and which processes may share.
// If it cannot write there, it only reads the files again the next time.
func Of(ctx context.Context, dir string, paths ...string) (ID, error) {
	id := ID{dir: dir, files: make([]file, len(paths))}
	for i, path := range paths {
		s, err := stampOf(path)
		if err != nil {
			return ID{}, err
		}
		id.files[i] = file{path: path, stamp: s}
		id.files[i].load(dir)
	}
	if slices.ContainsFunc(id.files, func(f file) bool { return f.digest == "" }) {
		time.Sleep(clockTick)
	}
	sum := sha256.New()
	for i := range id.files {
		f := &id.files[i]
		if f.digest == "" {
			if err := f.read(ctx); err != nil {
				return ID{}, err
			}
			f.save(dir)
		}
		fmt.Fprintln(sum, f.digest)
	}
	sum.Sum(id.Sum[:0])
	return id, nil
}

// Verify fails with [ErrChanged] if a file has been written or replaced since [Of], even if it was then put back.
// Call it after reading the files, and before keeping the result under Sum.
func (id ID) Verify(ctx context.Context) error {
	for _, f := range id.files {
		now, err := Of(ctx, id.dir, f.path)
		if err != nil {
			return err
		}
		if now.files[0] != f {
			return f.changed()
		}
	}
	return nil
}

func (f *file) changed() error { return &fs.PathError{Op: "read", Path: f.path, Err: ErrChanged} }

func (f *file) read(ctx context.Context) error {
	in, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer in.Close()
	// A write through a memory map moves the change time only if its page was clean.
	_ = in.Sync()

	sums := make([]byte, (f.stamp.size+chunkBytes-1)/chunkBytes*sha256.Size)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range int64(len(sums) / sha256.Size) {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			chunk := sha256.New()
			_, err := io.CopyBuffer(chunk, io.NewSectionReader(in, i*chunkBytes, chunkBytes), make([]byte, 256<<10))
			copy(sums[i*sha256.Size:], chunk.Sum(nil))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if after, err := stampOf(f.path); err != nil {
		return err
	} else if after != f.stamp {
		return f.changed()
	}
	f.digest = fmt.Sprintf("%x", sha256.Sum256(sums))
	return nil
}

func (f *file) savedAt(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, f.path, f.stamp))))
}

func (f *file) load(dir string) {
	text, _ := os.ReadFile(f.savedAt(dir))
	if digest, _ := hex.DecodeString(string(text)); len(digest) == sha256.Size {
		f.digest = hex.EncodeToString(digest)
	}
}

func (f *file) save(dir string) {
	if f.stamp.reliable() && os.MkdirAll(dir, 0o755) == nil {
		_ = os.WriteFile(f.savedAt(dir), []byte(f.digest), 0o644)
	}
}
