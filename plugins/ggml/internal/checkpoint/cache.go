package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/internal/fileid"
	"github.com/tacho/tacho/sdk"
)

// cached returns the converted file, making it if no process has yet.
//
// One lock covers the whole folder. Conversions, which each fill the CPU and need room for an F16 copy,
// take turns, and whoever holds the lock knows that any scratch files are a dead run's.
func (c conversion) cached(ctx context.Context, privateDir string, progress func(string)) (string, error) {
	dir := filepath.Join(privateDir, "models")
	path, scratch := filepath.Join(dir, c.fileName()), filepath.Join(dir, ".partial")
	if whole(path) && !exists(scratch) {
		return path, nil
	}

	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	defer lock.Close()
	if held, _ := lock.TryLock(); !held { // an error comes again below
		if whole(path) {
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
	if whole(path) {
		return path, nil
	}

	if err := os.Mkdir(scratch, 0o755); err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	result, err := c.run(ctx, scratch, progress)
	// A change explains any other failure.
	if err := cmp.Or(c.source.Verify(ctx), err); err != nil {
		return "", err
	}
	if err := publish(result, path); err != nil {
		return "", err
	}
	return path, nil
}

// identify reads a source's content, and then plans its conversion, so that the plan is of that content.
func identify(ctx context.Context, src sdk.Source, privateDir string) (conversion, error) {
	c, err := newConversion(src)
	if err != nil {
		return c, err
	}
	names := c.folder.Files()
	id, err := fileid.Of(ctx, filepath.Join(privateDir, "digests"), c.folder.Paths()...)
	if err != nil {
		// The checks say more than that a file is missing.
		return c, cmp.Or(ctx.Err(), c.plan.CheckTokenizer(), c.plan.CheckWeights(), err)
	}
	if c, err = newConversion(src); err == nil && !slices.Equal(names, c.folder.Files()) {
		err = fmt.Errorf("%s: %w", src.Path, fileid.ErrChanged)
	}
	c.source = id
	return c, err
}

// fileName ends in a hash of all that the result depends on.
func (c conversion) fileName() string {
	key := sha256.Sum256(fmt.Appendf(nil, "%d %s %q %q %x", convert.Version, c.typ.name, c.folder.Name(), c.folder.Files(), c.source.Sum))
	return fmt.Sprintf("%.50s-%s-%x.gguf", c.folder.Name(), c.typ.name, key[:6])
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

// whole is false of a conversion that is missing or has been cut short, as by a copy to a full disk.
func whole(path string) bool {
	_, err := readFile(path)
	return err == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
