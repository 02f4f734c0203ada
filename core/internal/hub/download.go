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

// maxCuts is how many connections in a row may end without bringing a download further.
const maxCuts = 3

var errChecksum = errors.New("the download does not match the hub's checksum")

// download puts a file's bytes among the blobs, unless they are there.
func (r *repo) download(ctx context.Context, commit, name string, f file) error {
	if r.cache.hasBlob(f) {
		return nil
	}
	blob := r.cache.blob(f)
	for _, dir := range []string{filepath.Dir(blob), r.cache.locks} {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	lock := flock.New(r.cache.lock(f), flock.SetPermissions(0o664))
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked {
		r.progress.log.Info("waiting for another download of the same file", "repo", r.src.Repo, "file", name)
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	if r.cache.hasBlob(f) {
		return nil
	}

	incomplete := blob + ".incomplete"
	resumed := exists(incomplete)
	err := r.complete(ctx, commit, name, f, incomplete)
	if errors.Is(err, errChecksum) && resumed { // the fault may be in the bytes from before
		err = r.complete(ctx, commit, name, f, incomplete)
	}
	if err != nil {
		return err
	}
	return os.Rename(incomplete, blob)
}

// complete downloads what the file at path lacks. It deletes a file that turns out wrong,
// and keeps one that is merely short.
func (r *repo) complete(ctx context.Context, commit, name string, f file, path string) error {
	p, err := openPartial(path, f)
	if err != nil {
		return err
	}
	defer p.out.Close()
	meter := r.progress.start(r.src.Repo, name, p.size, f.Size)
	defer meter.stop()

	for cuts, furthest := 0, p.size; p.size < f.Size; {
		resp, err := r.api.open(ctx, r.src.Repo, commit, name, p.size)
		if err != nil {
			return err
		}
		err = p.receive(resp, meter.set)
		_ = resp.Body.Close()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, disk := errors.AsType[*fs.PathError](err); disk {
			return err
		}
		if cuts++; p.size > furthest {
			cuts, furthest = 0, p.size
		}
		if cuts == maxCuts {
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
