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

// retryAfter is how long a failed download of a GPU build is not retried, so that a machine without a network does not
// wait at every load.
const retryAfter = time.Hour

// search tries builds until one can be used.
type search struct {
	privateDir string
	fetch      func(_ build, dir string) error
	// retry ignores the recorded failures of earlier downloads.
	retry bool
	// failedDownloads has this search's failed downloads, by their folders.
	failedDownloads map[string]error
}

// first returns the first usable build, and prefers installed ones. If none can be used, it returns their failures. The
// error is one that ends the search, such as a damaged build, which falling back would hide.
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
		if err := recentFailure(dir); err != nil && !s.retry {
			return r, err
		}
		if err := s.fetch(b, dir); err != nil {
			if b.backend != Base {
				s.failedDownloads[dir] = err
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

// recordFailures saves the failed downloads, for [recentFailure]. Call it once another build can serve instead.
func (s *search) recordFailures() {
	for dir, err := range s.failedDownloads {
		_ = os.WriteFile(dir+".failed", []byte(err.Error()), 0o600) // Without the note, the next load only tries again.
	}
}

func recentFailure(dir string) error {
	info, statErr := os.Stat(dir + ".failed")
	reason, readErr := os.ReadFile(dir + ".failed")
	if statErr == nil && readErr == nil && time.Since(info.ModTime()).Abs() < retryAfter {
		return fmt.Errorf("%s; it is tried again after %s", reason, info.ModTime().Add(retryAfter).Format("15:04 MST"))
	}
	return nil
}
