package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// repo joins one repository on the hub to its folder in the cache.
type repo struct {
	name, revision string
	cache          cache
	api            *api
	progress       *progress
	noWeights      bool
	choose         chooser
}

func (r *repo) resolve(ctx context.Context, commit, weightType string) (*Snapshot, error) {
	picked, err := r.pick(ctx, commit, weightType)
	if err != nil {
		return nil, err
	}
	if r.noWeights && picked.gguf && len(r.missing(commit, picked.files)) > 0 {
		return nil, fmt.Errorf("%s is %w", picked.files[0], ErrGGUFNotCached)
	}
	if err := r.fetch(ctx, commit, picked.files); err != nil {
		return nil, err
	}
	if picked.projector != "" && !r.noWeights {
		// A model that another program downloaded alone still serves text when the hub is out of reach.
		if err := r.fetch(ctx, commit, []string{picked.projector}); err != nil && !errors.Is(err, errUnreachable) {
			return nil, err
		}
	}
	path := r.cache.snapshot(commit)
	if picked.gguf {
		path = filepath.Join(path, picked.files[0])
	}
	return &Snapshot{Source: sdk.Source{Path: path, Type: weightType, Revision: commit}, repo: r}, nil
}

// pick chooses among a commit's files. Other programs leave snapshots with no listing, whose files may be
// only some of the repository's. Those settle the choice if they hold the very GGUF that was asked for,
// or if the hub cannot be asked.
func (r *repo) pick(ctx context.Context, commit, weightType string) (choice, error) {
	if files := r.cache.listing(commit); files != nil {
		return r.choose(files, weightType)
	}
	cached, cachedErr := r.choose(r.cache.present(commit), weightType)
	if cachedErr == nil && cached.exact {
		return cached, nil
	}
	files, err := r.listing(ctx, commit)
	if errors.Is(err, errUnreachable) && cachedErr == nil {
		return cached, nil
	}
	if err != nil {
		return choice{}, err
	}
	return r.choose(files, weightType)
}

// listing asks the hub once for each commit, as a commit never changes.
func (r *repo) listing(ctx context.Context, commit string) (listing, error) {
	if files := r.cache.listing(commit); files != nil {
		return files, nil
	}
	files, err := r.api.listing(ctx, r.name, commit)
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
	return size == 0 || err == nil && (isGGUF(name) || filepath.Ext(name) == ".safetensors")
}

// fetch puts the named files in the commit's snapshot.
func (r *repo) fetch(ctx context.Context, commit string, names []string) error {
	missing := r.missing(commit, names)
	if len(missing) == 0 {
		return nil
	}
	files, err := r.listing(ctx, commit)
	if err != nil {
		return fmt.Errorf("%s: %w", missing[0], err)
	}
	for _, name := range missing {
		if _, ok := files[name]; !ok {
			return notFound(fmt.Sprintf("the repository has no file %q", name))
		}
	}
	for _, name := range missing {
		if err := r.download(ctx, commit, name, files[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := r.cache.link(commit, name, files[name]); err != nil {
			return err
		}
	}
	return nil
}
