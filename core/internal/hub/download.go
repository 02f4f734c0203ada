package hub

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// maxStalls is how many connections in a row may end without advancing a download.
const maxStalls = 3

// Incomplete is the suffix of a file whose download has not yet been verified.
const Incomplete = ".incomplete"

var errChecksum = errors.New("the download does not match its checksum")

// transfer is the download of one file, from the hub or from a registry.
type transfer struct {
	file
	// repo and name appear in the log and the progress bar.
	repo, name string
	// path receives the file once it is verified. lock is held during the download.
	path, lock string
	open       func(ctx context.Context, offset int64) (*http.Response, error)
	progress   *progress
	// mark is called with the unfinished file's path before its first byte is written, and after its last.
	mark func(path string, whole bool) error
}

// download puts a file's bytes among the blobs, unless they are there.
func (r *repo) download(ctx context.Context, commit, name string, f file) error {
	return transfer{
		file: f, repo: r.src.Repo, name: name, path: r.cache.blob(f), lock: r.cache.lock(f), progress: r.progress,
		open: func(ctx context.Context, offset int64) (*http.Response, error) {
			return r.api.open(ctx, r.src.Repo, commit, name, offset)
		},
		mark: func(path string, whole bool) error { return r.cache.markBlob(f.digest(), path, whole) },
	}.run(ctx)
}

func (t transfer) isDone() bool {
	info, err := os.Stat(t.path)
	return err == nil && info.Size() == t.Size
}

func (t transfer) run(ctx context.Context) error {
	if t.isDone() {
		return nil
	}
	for _, path := range []string{t.path, t.lock} {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	lock := newLock(t.lock)
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked {
		t.progress.log.Info("waiting for another download of the same file", "repo", t.repo, "file", t.name)
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	if t.isDone() {
		return nil
	}

	incomplete := t.path + Incomplete
	resumed := exists(incomplete)
	if err := t.mark(incomplete, false); err != nil {
		return err
	}
	err := t.complete(ctx, incomplete)
	if errors.Is(err, errChecksum) && resumed { // the fault may be in the bytes from before
		err = t.complete(ctx, incomplete)
	}
	if err == nil {
		err = t.mark(incomplete, true)
	}
	if err != nil {
		return err
	}
	return os.Rename(incomplete, t.path)
}

func newLock(path string) *flock.Flock { return flock.New(path, flock.SetPermissions(0o664)) }

// complete downloads what the file at path lacks. It deletes a file that turns out wrong,
// and keeps one that is merely short.
func (t transfer) complete(ctx context.Context, path string) error {
	f := t.file
	p, err := openPartial(path, f)
	if err != nil {
		return err
	}
	defer p.out.Close()
	meter := t.progress.start(t.repo, t.name, p.size, f.Size)
	defer meter.stop()
	report := reporter(ctx, f)
	report(p.size)

	for stalls, furthest := 0, p.size; p.size < f.Size; {
		resp, err := t.open(ctx, p.size)
		if err != nil {
			return err
		}
		err = p.receive(resp, func(size int64) {
			meter.set(size)
			report(size)
		})
		_ = resp.Body.Close()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, disk := errors.AsType[*fs.PathError](err); disk {
			return err
		}
		if stalls++; p.size > furthest {
			stalls, furthest = 0, p.size
		}
		if stalls == maxStalls {
			return fmt.Errorf("the download keeps stopping at %d of %d bytes: %w", p.size, f.Size, err)
		}
	}
	if hex.EncodeToString(p.hash.Sum(nil)) != f.digest() {
		return errors.Join(errChecksum, os.Remove(path))
	}
	return p.out.Sync()
}

// partial is a file being downloaded, and the hash of its bytes so far.
type partial struct {
	want file
	out  *os.File
	hash hash.Hash
	size int64
}

func openPartial(path string, want file) (*partial, error) {
	out, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	p := &partial{want: want, out: out, hash: want.newHash()}
	if p.size, err = io.Copy(p.hash, out); err != nil {
		return nil, errors.Join(err, out.Close())
	}
	return p, nil
}

// receive adds a response's body, up to the file's size. It returns nil once the file is whole.
func (p *partial) receive(resp *http.Response, report func(size int64)) error {
	if resp.StatusCode != http.StatusPartialContent { // the body starts at the beginning
		if err := p.out.Truncate(0); err != nil {
			return err
		}
		p.hash, p.size = p.want.newHash(), 0
	}
	const step = 256 << 10
	both := io.MultiWriter(p.out, p.hash)
	for p.size < p.want.Size {
		n, err := io.CopyN(both, resp.Body, min(step, p.want.Size-p.size))
		p.size += n
		report(p.size)
		if err != nil {
			return err
		}
	}
	return nil
}
