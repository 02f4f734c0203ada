package prefix

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"
)

const (
	extension = ".kv"
	// partial is the file being written. Only the holder of the lock writes, so one that it finds was left by a dead
	// process.
	partial = ".partial"
)

// folder is the cache directory, which all models and processes share, as one model sees it. A file's modification time
// is its last use.
type folder struct {
	dir    string
	budget int64
	model  Identity
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) name(header []byte) string {
	sum := sha256.Sum256(header)
	return fmt.Sprintf("%x-%x-%x%s", f.model.paths[:8], f.model.version[:8], sum[:16], extension)
}

// list returns the snapshot files. It ignores an unreadable folder, since the first write there logs a warning.
func (f folder) list() (files []fs.FileInfo) {
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && strings.HasSuffix(info.Name(), extension) {
			files = append(files, info)
		}
	}
	return files
}

// scan reads the headers of this model's files. It removes damaged files, and those computed with weights that have
// since been replaced.
func (f folder) scan() (found []*Snapshot) {
	for _, file := range f.list() {
		name := file.Name()
		if !strings.HasPrefix(name, fmt.Sprintf("%x-", f.model.paths[:8])) {
			continue
		}
		p, size, err := readHeader(f.path(name), file.Size())
		switch {
		case err != nil:
			f.discard(name, err)
		case name != f.name(encodeHeader(p, size)):
			f.remove(name)
		default:
			found = append(found, &Snapshot{Prefix: p, footprint: footprint{bytes: size, used: file.ModTime()}, file: name})
		}
	}
	return found
}

func (f folder) remove(name string) { _ = os.Remove(f.path(name)) }

func (f folder) discard(name string, cause error) {
	if !os.IsNotExist(cause) {
		hclog.Default().Warn("dropping a file of the prompt cache", "file", f.path(name), "cause", cause)
		f.remove(name)
	}
}

func (f folder) touch(name string, used time.Time) { _ = os.Chtimes(f.path(name), used, used) }

// lock makes the folder, and keeps other writers out of it.
func (f folder) lock(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(f.dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(f.path(".lock"), flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, err
	}
	f.remove(partial)
	return lock, nil
}

func (f folder) makeRoom(incoming footprint, superseded []string) bool {
	var residents []resident[string]
	for _, file := range f.list() {
		used := file.ModTime()
		if used.After(time.Now()) {
			used = time.Time{} // Otherwise a clock that was set back would keep it from ever being evicted.
		}
		residents = append(residents, resident[string]{footprint{bytes: file.Size(), used: used}, file.Name(), slices.Contains(superseded, file.Name())})
	}
	evicted, fits := chooseEvictions(residents, incoming, f.budget)
	for _, name := range evicted {
		f.remove(name)
	}
	return fits
}

// cleanUp removes what a dead process left, and what a lowered budget has no room for.
func (f folder) cleanUp(ctx context.Context) error {
	lock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	f.makeRoom(footprint{}, nil)
	return nil
}

// write adds a file if there is room for it, and only then removes those that it supersedes.
func (f folder) write(ctx context.Context, header, state []byte, used time.Time, superseded []string) error {
	lock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	if !f.makeRoom(footprint{bytes: int64(len(header) + len(state) + crc32.Size), used: used}, superseded) {
		return nil
	}
	defer f.remove(partial)
	if err := writeFile(ctx, f.path(partial), header, state); err != nil {
		return err
	}
	f.touch(partial, used)
	name := f.name(header)
	if err := os.Rename(f.path(partial), f.path(name)); err != nil {
		return err
	}
	for _, old := range superseded {
		if old != name {
			f.remove(old)
		}
	}
	return nil
}
