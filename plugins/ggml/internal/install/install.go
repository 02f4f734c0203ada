// Package install keeps builds of the pinned llama.cpp in folders that are either whole or absent.
// It is not public API.
package install

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Version is the llama.cpp release whose structs yzma mirrors. Change the two together.
const Version = "0.7.0"

// Dir names the folder under parent for one kind of build.
func Dir(parent, kind string) string {
	return filepath.Join(parent, "llama.cpp-"+Version+"-"+kind)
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
