package native

import (
	"cmp"
	"context"

	"github.com/tacho/tacho/sdk"
)

// Prepared is a model that has passed every check that needs no memory, and whose weights are not yet read.
type Prepared interface {
	Load(context.Context, sdk.OpenRequest) (sdk.Backend, error)
	// Close releases what only Load needs.
	Close()
}

// Loader implements the Prepare and Open of an [sdk.Plugin]. It passes Prepare's result to Open, and makes sure that a
// model is loaded from one version of its files.
type Loader struct {
	// Check does everything that needs no memory for the model. It must add each file to files before it reads it.
	Check func(_ context.Context, _ sdk.OpenRequest, files Files) (Prepared, error)

	prepared Prepared
	files    Files
}

// Prepare checks a model, and keeps the result for Open.
func (l *Loader) Prepare(ctx context.Context, r sdk.OpenRequest) error {
	l.discard()
	files := Files{}
	prepared, err := UnlessAborted(func() (Prepared, error) {
		prepared, err := l.Check(ctx, r, files)
		return verified(files, prepared, err, Prepared.Close)
	})
	l.prepared, l.files = prepared, files
	return err
}

// Open loads the model. It prepares it first, unless that has been done with the files as they are.
func (l *Loader) Open(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	if l.prepared == nil || l.files.Verify() != nil {
		if err := l.Prepare(ctx, r); err != nil {
			return nil, err
		}
	}
	prepared, files := l.prepared, l.files
	defer l.discard()
	return UnlessAborted(func() (sdk.Backend, error) {
		backend, err := prepared.Load(ctx, r)
		return verified(files, backend, err, func(b sdk.Backend) { _ = b.Close(ctx) })
	})
}

func (l *Loader) discard() {
	if l.prepared != nil {
		l.prepared.Close()
		l.prepared = nil
	}
}

// verified returns the result of reading the files, unless they have changed. It then frees the result and reports the
// change, which is the likely cause of any err too.
func verified[T any](files Files, result T, err error, free func(T)) (none T, _ error) {
	changed := files.Verify()
	switch {
	case changed == nil && err == nil:
		return result, nil
	case err == nil:
		free(result)
	}
	return none, cmp.Or(changed, err)
}
