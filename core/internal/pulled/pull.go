package pulled

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/internal/manifest"
	"github.com/tacho/tacho/sdk"
)

// Puller downloads into a store.
type Puller struct {
	Store
	Hub *hub.Client
	// Complete downloads the rest of a model on Hugging Face, if an engine accepts it.
	Complete func(context.Context, *hub.Snapshot) error
}

// Pull downloads or updates a model by the name that a client gave. A name like user/model is looked up on Hugging Face
// and then in Ollama's registry. Later pulls use the place where it was found.
func (p Puller) Pull(ctx context.Context, name string) error {
	t, err := parseName(name)
	if err != nil {
		return err
	}
	lock, err := p.lock(key(name))
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	r := Record{Name: name}
	if earlier, err := p.read(r.path()); err == nil {
		r = earlier
	}
	if t.source == "" || r.Repo != "" {
		return p.fromRegistry(ctx, r, t)
	}
	err = p.fromHub(ctx, r, t.source)
	if hub.IsNotFound(err) && t.repo != "" && r.Source == "" {
		second := p.fromRegistry(ctx, r, t)
		if second == nil {
			return nil
		}
		return fmt.Errorf("%w. As for Hugging Face, %s", second, err.Error())
	}
	return err
}

func (p Puller) fromHub(ctx context.Context, r Record, reference string) error {
	source, err := hub.ParseSource(reference, "")
	if err != nil {
		return sdk.Errorf(sdk.Invalid, "%v", err)
	}
	snapshot, err := p.Hub.Refresh(ctx, source)
	if err != nil {
		return err
	} else if err := p.Complete(ctx, snapshot); err != nil {
		return err
	}
	r.Source, r.Commit, r.Ready = reference, snapshot.Source.Revision, true
	return p.change(func(root *os.Root) error { return save(root, r) })
}

func (p Puller) fromRegistry(ctx context.Context, r Record, t target) error {
	registry := p.Hub.Registry()
	r.Repo, r.Tag = t.repo, t.tag
	text, err := registry.Manifest(ctx, r.Repo, r.Tag)
	if err != nil {
		return fmt.Errorf("%s: %w", r.listed(), err)
	}
	blobs, err := blobsOf(text)
	if err != nil {
		return fmt.Errorf("%s: %w", r.listed(), err)
	}
	r.Blobs = withBlobs(r.Blobs, blobs)
	if err := p.change(func(root *os.Root) error { return save(root, r) }); err != nil {
		return err
	}
	for _, b := range blobs {
		name := manifest.BlobName(b.Digest)
		if err := registry.Download(ctx, r.Repo, b, p.path("blobs", name), p.path("locks", name)); err != nil {
			return fmt.Errorf("%s: %w", r.listed(), err)
		}
	}
	return p.change(func(root *os.Root) error {
		if err := write(root, r.manifest(), text); err != nil {
			return err
		}
		// What cannot be removed of an earlier version stays listed, for tacho rm.
		if p.removeBlobs(root, r, func(hub.Outcome) {}) == nil {
			r.Blobs = withBlobs(nil, blobs)
		}
		r.Ready = true
		return save(root, r)
	})
}

func withBlobs(names []string, blobs []manifest.Layer) []string {
	for _, b := range blobs {
		if name := manifest.BlobName(b.Digest); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// blobsOf reads a manifest, and refuses a model that no engine could load before any of it is downloaded.
func blobsOf(text []byte) ([]manifest.Layer, error) {
	var m manifest.Manifest
	if err := json.Unmarshal(text, &m); err != nil {
		return nil, fmt.Errorf("reading the manifest: %w", err)
	}
	blobs, models := m.Layers, 0
	if m.Config.Digest != "" {
		blobs = append(blobs, m.Config)
	}
	for _, b := range blobs {
		if err := b.Check(); err != nil {
			return nil, err
		} else if b.Kind() == "model" {
			models++
		}
	}
	if models != 1 {
		return nil, sdk.Errorf(sdk.Invalid, "it has %d GGUF models where Tacho needs one, so it may be a cloud model, one for MLX or a split one", models)
	}
	return blobs, nil
}

// FetchChosen ends the engine that has accepted a model, and downloads the files that it asked for.
func FetchChosen(ctx context.Context, snapshot *hub.Snapshot, chosen host.Choice) error {
	chosen.Process.Kill()
	if err := snapshot.Fetch(ctx, chosen.Info.Files); err != nil {
		return err
	}
	return snapshot.FetchHead(ctx, false)
}
