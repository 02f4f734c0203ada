package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

// repo joins a source's repository on the hub to its folder in the cache.
type repo struct {
	src              Source
	cache            cache
	api              *api
	progress         *progress
	noWeights, addOn bool
	orDrafts         bool
	// model is the GGUF file that the source resolved to, or "".
	model string
}

// moveTo resolves the source at a commit, and then points the revision at that commit.
func (r *repo) moveTo(ctx context.Context, commit string) (*Snapshot, error) {
	if old := r.cache.commit(r.src.revision()); old != "" && old != commit {
		if err := r.keepFormerCommit(old); err != nil {
			return nil, err
		}
	}
	snapshot, err := r.resolve(ctx, commit, true)
	if errors.Is(err, errNoRepo) { // The hub has just named the commit, so this is a mirror that is out of sync.
		err = fmt.Errorf("the hub names commit %s but does not serve it: try later, or name another as %s@COMMIT", commit, r.src.Repo)
	}
	if err != nil {
		return nil, err
	}
	// Last, so that an interrupted update leaves the earlier commit in use.
	return snapshot, r.cache.setCommit(r.src.revision(), commit)
}

func (r *repo) resolve(ctx context.Context, commit string, updating bool) (*Snapshot, error) {
	picked, err := r.pick(ctx, commit)
	if err != nil {
		return nil, err
	}
	names, cached := picked.files, len(r.missing(commit, picked.files)) == 0
	if r.noWeights && picked.gguf && !cached {
		return nil, fmt.Errorf("%s is %w", picked.files[0], ErrGGUFNotCached)
	}
	if picked.projector != "" && !r.noWeights {
		// A cached model does not wait for a missing projector, but a damaged projector is repaired.
		if _, present := r.cache.present(commit)[picked.projector]; present || updating || !cached {
			names = append(slices.Clip(names), picked.projector)
		} else {
			r.api.log.Info("the projector for images is not downloaded; tacho pull gets it", "source", r.src.String())
		}
	}
	if picked.gguf {
		r.model = picked.files[0]
	}
	if err := r.fetch(ctx, commit, names); err != nil {
		return nil, err
	}
	if picked.gguf && !r.noWeights && !r.addOn {
		r.cache.setRecord(r.src, record{name: picked.files[0], commit: commit})
	}
	s := &Snapshot{IsDraft: picked.draft, repo: r, fresh: updating || !cached}
	if picked.gguf {
		s.file = picked.files[0]
	}
	s.Source = sdk.Source{Path: filepath.Join(r.cache.snapshot(commit), s.file), Type: r.src.Type, Revision: commit}
	return s, nil
}

func (r *repo) chooser(commit string) chooser {
	return chooser{
		Source: r.src, addOn: r.addOn, orDrafts: r.orDrafts,
		earlier: r.earlier().name, recorded: r.cache.recorded(), present: r.cache.present(commit),
	}
}

// pick chooses among a commit's files. Other programs leave snapshots that have no listing, and may hold only some of
// the repository's files. Those files decide if they include a suitable GGUF model, or if the hub is unreachable.
func (r *repo) pick(ctx context.Context, commit string) (choice, error) {
	w, files := r.chooser(commit), r.cache.listing(commit)
	if files == nil {
		cached, cachedErr := w.choose(w.present)
		if cachedErr == nil && w.isConclusive(cached) {
			return cached, nil
		}
		asking, api := *r, *r.api
		if asking.api = &api; cachedErr == nil {
			api.maxWait = 0 // What is here will do, so no rate limit is worth waiting for.
		}
		var err error
		if files, err = asking.listing(ctx, commit); errors.Is(err, errUnreachable) && cachedErr == nil {
			return cached, nil
		} else if err != nil {
			return choice{}, err
		}
	}
	picked, err := w.choose(files)
	if !picked.gguf && !files.hasWeights() {
		// EXL3 and EXL2 are published with a branch for each rate.
		if others := slices.DeleteFunc(r.api.branches(ctx, r.src.Repo), func(name string) bool { return name == r.src.revision() }); len(others) > 0 {
			return choice{}, notFound(fmt.Sprintf("%s holds no model, and the other branches are %s. Name one, such as %s@%s",
				r.src.revision(), listNames(others), r.src.Repo, others[len(others)/2]))
		}
	}
	return picked, err
}

// listing asks the hub once for each commit, as a commit never changes.
func (r *repo) listing(ctx context.Context, commit string) (listing, error) {
	if files := r.cache.listing(commit); files != nil {
		return files, nil
	}
	files, err := r.api.listing(ctx, r.src.Repo, commit)
	if err != nil {
		return nil, err
	}
	return files, r.cache.setListing(commit, files)
}

func (r *repo) missing(commit string, names []string) []string {
	known, present := r.cache.listing(commit), r.cache.present(commit)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		have, ok := present[name]
		return ok && (have.Size >= known[name].Size || !r.isCutShort(commit, name, have.Size))
	})
}

// isCutShort tells a damaged download from a file that its owner has made shorter, which must not be overwritten.
func (r *repo) isCutShort(commit, name string, size int64) bool {
	_, err := os.Readlink(filepath.Join(r.cache.snapshot(commit), name))
	return size == 0 || err == nil && (ggufname.Is(name) || filepath.Ext(name) == ".safetensors")
}

// fetch puts the named files in the commit's snapshot.
func (r *repo) fetch(ctx context.Context, commit string, names []string) error {
	missing := r.missing(commit, names)
	if len(missing) == 0 {
		if !r.noWeights {
			_ = r.recordUses(commit, names, r.cache.listing(commit)) // A read-only cache must still work.
		}
		return nil
	}
	files, err := r.listing(ctx, commit)
	if err != nil {
		return fmt.Errorf("%s: %w", missing[0], err)
	}
	if name := files.lacks(missing); name != "" {
		return notFound(fmt.Sprintf("the repository has no file %q", name))
	}
	// A snapshots folder keeps the cache valid for huggingface_hub, should the download be interrupted.
	if err := errors.Join(os.MkdirAll(r.cache.locks, 0o777), os.MkdirAll(r.cache.snapshot(""), 0o777)); err != nil {
		return err
	}
	lock := r.cache.repoLock()
	defer lock.Close()
	if _, err := lock.TryRLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	if err := r.recordUses(commit, names, files); err != nil {
		return err
	}
	for _, name := range missing {
		if err := r.download(ctx, commit, name, files[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	// Last, or an interruption would leave a model that counts as cached, without its projector.
	for _, name := range slices.Backward(missing) {
		if err := r.cache.link(commit, name, files[name]); err != nil {
			return err
		}
	}
	return nil
}
