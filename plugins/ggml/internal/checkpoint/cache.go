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

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/internal/fileid"
	"github.com/tacho/tacho/sdk"
)

// cached returns the converted file, making it if no process has yet. Each conversion has a lock, so that a long one
// holds up no other model.
func (c conversion) cached(ctx context.Context, store Store, from origin, progress func(string)) (string, error) {
	name := c.fileName()
	path, scratch := store.model(name), store.scratch(name)
	store.use(ctx, name, from)
	store.sweep(name, from) // Sweep first, to free disk space.
	if isComplete(path) {
		return path, nil
	}

	lock := store.lock(name)
	defer lock.Close()
	if held, _ := lock.TryLock(); !held { // Any error recurs below.
		progress("waiting for the same conversion in another process")
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return "", err
		}
	}
	if isComplete(path) {
		return path, nil
	}

	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o755)); err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	result, err := c.run(ctx, scratch, progress)
	// If the source changed meanwhile, report that, since it would explain any other error.
	if err := cmp.Or(c.source.Verify(ctx), err); err != nil {
		return "", err
	}
	if err := publish(result, path); err != nil {
		return "", err
	}
	return path, nil
}

// identify hashes a source's files, and then plans its conversion again, so that the plan matches the hashed content.
func identify(ctx context.Context, src sdk.Source, privateDir string) (conversion, error) {
	c, err := newConversion(src)
	if err != nil {
		return c, err
	}
	names := c.folder.Files()
	id, err := fileid.Of(ctx, filepath.Join(privateDir, "digests"), c.folder.Paths()...)
	if err != nil {
		// The plan's checks give a better message for a missing file.
		return c, cmp.Or(ctx.Err(), c.plan.CheckTokenizer(), c.plan.CheckWeights(), err)
	}
	if c, err = newConversion(src); err == nil && !slices.Equal(names, c.folder.Files()) {
		err = fmt.Errorf("%s: %w", src.Path, fileid.ErrChanged)
	}
	c.source = id
	return c, err
}

// fileName returns the conversion's file name, which ends in a hash of everything that its content depends on.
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

// isComplete reports whether a conversion exists and is not truncated, as a copy to a full disk may leave it.
func isComplete(path string) bool {
	_, err := readFile(path)
	return err == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
