// Package install creates the folders of llama.cpp's builds atomically, so that each is either complete or absent.
// Start at [Once].
package install

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Dir returns the folder under parent for one kind of build. The name has no version, so an upgrade of Tacho keeps the
// installed build and needs no network. A folder from Tacho's first release, which had the version in its name, is
// still used.
func Dir(parent, kind string) string {
	if first := filepath.Join(parent, "llama.cpp-0.7.0-"+kind); Done(first) {
		return first
	}
	return filepath.Join(parent, "llama.cpp-"+kind)
}

// Done reports whether [Once] has made dir.
func Done(dir string) bool {
	_, err := os.Stat(dir)
	return err == nil
}

// Once makes dir unless it is there, while other processes wait. The function fill gets an empty folder
// that becomes dir if it succeeds, so nothing that it writes may depend on that folder's path.
func Once(ctx context.Context, dir string, fill func(staging string) error) error {
	if Done(dir) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", dir, err)
	}
	defer lock.Close()
	if Done(dir) {
		return nil
	}

	// A fixed name lets the next install clear what a killed one left.
	staging := dir + ".partial"
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := fill(staging); err != nil {
		return err
	}
	return os.Rename(staging, dir)
}
