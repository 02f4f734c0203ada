package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/internal/hf"
)

// cached returns the converted file, making it if no process has yet.
//
// One lock covers the whole folder. Conversions, which each fill the CPU and need room for an F16 copy,
// take turns, and whoever holds the lock knows that any scratch files are a dead run's.
func (c conversion) cached(ctx context.Context, privateDir string, progress func(string)) (string, error) {
	name, err := c.fileName()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(privateDir, "models")
	path, scratch := filepath.Join(dir, name), filepath.Join(dir, ".partial")
	if exists(path) && !exists(scratch) {
		return path, nil
	}

	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	defer lock.Close()
	if held, _ := lock.TryLock(); !held { // an error comes again below
		if exists(path) {
			return path, nil
		}
		progress("waiting for another conversion")
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return "", err
		}
	}
	if err := os.RemoveAll(scratch); err != nil {
		return "", err
	}
	if exists(path) {
		return path, nil
	}

	if err := os.Mkdir(scratch, 0o755); err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	result, err := c.run(ctx, scratch, progress)
	if err != nil {
		return "", err
	}
	if err := publish(result, path); err != nil {
		return "", err
	}
	return path, nil
}

// fileName ends in a hash of all that the result depends on.
func (c conversion) fileName() (string, error) {
	key := sha256.New()
	fmt.Fprintln(key, convert.Version, c.typ.name, c.revision)
	if c.revision == "" {
		for _, name := range c.folder.Files() {
			path := c.folder.Path(name)
			info, err := os.Stat(path)
			if err != nil {
				return "", hf.FileError(path, err)
			}
			fmt.Fprintln(key, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%.50s-%s-%x.gguf", c.folder.Name(), c.typ.name, key.Sum(nil)[:6]), nil
}

// publish renames a finished file. It syncs first, so that a power cut cannot leave half of one.
func publish(from, to string) error {
	f, err := os.OpenFile(from, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(from, to)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
