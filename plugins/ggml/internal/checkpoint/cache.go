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
	store.sweep(name, from) // first, as it makes room
	if whole(path) {
		return path, nil
	}

	lock := store.lock(name)
	defer lock.Close()
	if held, _ := lock.TryLock(); !held { // an error comes again below
		progress("waiting for the same conversion in another process")
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return "", err
		}
	}
	if whole(path) {
		return path, nil
	}

	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o755)); err != nil {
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
