package libs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tacho/tacho/plugins/ggml/internal/debian"
	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// retryAfter spares a machine without a network the wait for a GPU's build at every load.
const retryAfter = time.Hour

// search goes through builds until one can be used. One that was downloaded and does not load stays on the disk, and is
// tried again by each search: so it is fetched once, and is taken as soon as the machine can load it.
type search struct {
	privateDir string
	fetch      func(_ build, dir string) error
	// retry ignores the failures that are remembered.
	retry bool
	// unfetched has this search's failed downloads, by their folders.
	unfetched map[string]error
}

// first prefers a build that is installed to one that is not. It returns the failures if none can be used, and otherwise
// any error that ends the search. Damage does, as another build would hide it.
func (s *search) first(ctx context.Context, candidates []build) (Runtime, failures, error) {
	failed := failures{}
	for _, installed := range []bool{true, false} {
		for _, b := range candidates {
			dir := b.dir(s.privateDir)
			if installed && !install.Done(dir) || !installed && failed[b.origin()] != nil {
				continue
			}
			r, err := s.use(b, dir)
			if _, damaged := errors.AsType[*hardware.Problem](err); damaged || err == nil || errors.Is(err, ErrNotInstalled) {
				return r, nil, err
			} else if ctx.Err() != nil {
				return Runtime{}, nil, ctx.Err()
			}
			failed[b.origin()] = err
		}
	}
	return Runtime{}, failed, nil
}

func (s *search) use(b build, dir string) (Runtime, error) {
	r := b.runtimeIn(dir)
	if !install.Done(dir) {
		if err := failedLately(dir); err != nil && !s.retry {
			return r, err
		}
		if err := s.fetch(b, dir); err != nil {
			if b.backend != Base {
				s.unfetched[dir] = err
			}
			return r, err
		}
	}
	if err := r.checkFiles(); err != nil || r.Origin == Debian {
		return r, err
	}
	return r, r.tryLoading()
}

func (b build) runtimeIn(dir string) Runtime {
	r := Runtime{Dir: dir, Origin: b.origin(), Backend: b.backend}
	if r.Origin == Debian {
		r.Dir, r.Loader = debian.Tree(dir).LibDir(), dir
	}
	return r
}

// remember notes the failed downloads, once another build can serve in their place.
func (s *search) remember() {
	for dir, err := range s.unfetched {
		_ = os.WriteFile(dir+".failed", []byte(err.Error()), 0o600) // Without the note, the next load only tries again.
	}
}

func failedLately(dir string) error {
	info, statErr := os.Stat(dir + ".failed")
	reason, readErr := os.ReadFile(dir + ".failed")
	if statErr == nil && readErr == nil && time.Since(info.ModTime()).Abs() < retryAfter {
		return fmt.Errorf("%s; it is tried again after %s", reason, info.ModTime().Add(retryAfter).Format("15:04 MST"))
	}
	return nil
}
