package hub

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

// OrDrafts returns a client that takes a draft's side file, such as eagle3-m.gguf, where there is no model.
func (c *Client) OrDrafts() *Client {
	client := *c
	client.orDrafts = true
	return &client
}

// loneDraft returns the draft of a repository or folder that holds no model, or "".
func (ch chooser) loneDraft(files listing) (string, error) {
	all := files.ggufs()
	drafts := all.Drafts().Only(ch.inFolder).Tagged(ch.Type)
	switch {
	case len(drafts) == 0, len(all.Models().Only(ch.inFolder)) > 0, ch.File == "" && files.hasAtTop(".safetensors"):
		return "", nil
	case !drafts.OneModel():
		return "", notFound("there are several drafts: name one of " + listNames(drafts.Names()))
	}
	return ch.preferred(drafts), nil
}

// narrowToDraft turns a local folder that holds only a draft into that file. Like the ggml engine, it looks one level deep.
func (s *Snapshot) narrowToDraft() error {
	files := listing{}
	for name, size := range FolderFiles(s.Source.Path) {
		files[name] = file{Size: size}
	}
	name, err := chooser{Source: Source{Type: s.Source.Type}}.loneDraft(files)
	if name != "" {
		s.Source, s.IsDraft = sdk.Source{Path: filepath.Join(s.Source.Path, name)}, true
	}
	return err
}

// FetchHead downloads the MTP file that a repository has for its GGUF model. Unless the head is required, a model that
// was cached does not wait for it, and a failure is only logged.
func (s *Snapshot) FetchHead(ctx context.Context, required bool) error {
	if s.repo == nil || s.file == "" {
		return nil
	}
	err := s.repo.fetchHead(ctx, s.Source.Revision, s.file, required || s.fresh)
	if err == nil || required || ctx.Err() != nil {
		return withSource(s.repo.src, err)
	}
	s.repo.api.log.Warn("the MTP head could not be downloaded, so the model drafts without it; tacho pull tries again",
		"source", s.repo.src.String(), "error", err)
	return nil
}

func (r *repo) fetchHead(ctx context.Context, commit, model string, wait bool) error {
	w, files := r.chooser(commit), r.cache.listing(commit)
	if files == nil {
		// Other programs leave snapshots with no listing.
		if !wait || len(w.present.ggufs().Heads(model)) > 0 {
			return nil
		}
		var err error
		if files, err = r.listing(ctx, commit); errors.Is(err, errUnreachable) {
			return nil // The head may be inside the model, which is for the engine to say.
		} else if err != nil {
			return err
		}
	}
	heads := files.ggufs().Heads(model)
	switch cached := heads.Only(w.isCached); {
	case len(cached) > 0:
		return r.fetch(ctx, commit, ggufname.Parts(cached[0].Name)) // This repairs a damaged file.
	case len(heads) == 0:
	case wait:
		return r.fetch(ctx, commit, ggufname.Parts(heads[0].Name))
	default:
		r.api.log.Info("the MTP head for drafts is not downloaded; tacho pull gets it", "source", r.src.String())
	}
	return nil
}
