package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/internal/userfile"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/ggufname"
)

// Client resolves sources. Any number of goroutines and processes may share a cache.
type Client struct {
	api       *api
	cacheDir  string
	progress  *progress
	noWeights bool
	addOn     bool
	orDrafts  bool
}

// New returns a client configured by the HF_* variables. Downloads draw a progress bar on progress if that is a
// terminal, and are logged otherwise.
func New(log hclog.Logger, progress io.Writer) *Client {
	home := envPath("HF_HOME", filepath.Join(envPath("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
	token := os.Getenv("HF_TOKEN")
	if token == "" {
		token, _ = userfile.ReadText(envPath("HF_TOKEN_PATH", filepath.Join(home, "token")), 64<<10) // most users have none
	}
	endpoint := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	offline := slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv("HF_HUB_OFFLINE")))
	return &Client{
		api:      newAPI(endpoint, strings.TrimSpace(token), offline, log),
		cacheDir: envPath("HF_HUB_CACHE", filepath.Join(home, "hub")),
		progress: newProgress(log, progress),
	}
}

// CacheDir is where downloads go.
func (c *Client) CacheDir() string { return c.cacheDir }

// Offline reports that HF_HUB_OFFLINE forbids requests.
func (c *Client) Offline() bool { return c.api.offline }

// envPath returns a variable as an absolute path. With no home folder, a "~" is taken as it stands.
func envPath(name, fallback string) string {
	path := cmp.Or(os.Getenv(name), fallback)
	abs, err := userfile.Absolute(path, "", os.Getenv("HOME"))
	if err != nil {
		abs, _ = filepath.Abs(path)
	}
	return abs
}

// Resolve finds a source's files. Of a GGUF repository it downloads one model and its projector. Of another
// it downloads only the small files, from which an engine can tell which weights to [Snapshot.Fetch].
//
// A cached source stays at its commit, and what is cached is used without a request.
func (c *Client) Resolve(ctx context.Context, src Source) (*Snapshot, error) {
	if src.Repo == "" {
		return c.resolveLocal(src)
	}
	for _, candidate := range src.interpretations() {
		repo := c.repo(candidate)
		if commit := repo.commitInUse(); commit != "" {
			snapshot, err := repo.resolve(ctx, commit, false)
			if _, missing := errors.AsType[notFound](err); missing && !c.api.offline {
				break // the type is newer than that commit, or the history was rewritten
			}
			return snapshot, withSource(src, err)
		}
	}
	return c.Refresh(ctx, src)
}

// Refresh is [Client.Resolve] at the commit that the hub now gives for the revision.
func (c *Client) Refresh(ctx context.Context, src Source) (*Snapshot, error) {
	if src.Repo == "" {
		return c.resolveLocal(src)
	}
	for _, candidate := range src.interpretations() {
		if commit, err := c.api.commit(ctx, src.Repo, candidate.revision()); err == nil {
			snapshot, err := c.repo(candidate).moveTo(ctx, commit)
			return snapshot, withSource(candidate, err)
		} else if !errors.Is(err, errNoRevision) {
			return nil, withSource(src, err)
		}
	}
	if branches := c.api.branches(ctx, src.Repo); len(branches) > 0 {
		return nil, withSource(src, fmt.Errorf("%w. Its branches are %s", errNoRevision, listNames(branches)))
	}
	return nil, withSource(src, errNoRevision)
}

// ErrGGUFNotCached is how [Client.Peek] fails on a repository of GGUF files.
var ErrGGUFNotCached = errors.New("not downloaded yet")

// Peek is [Client.Resolve] without downloading any weights.
func (c *Client) Peek(ctx context.Context, src Source) (*Snapshot, error) {
	peeking := *c
	peeking.noWeights = true
	return peeking.Resolve(ctx, src)
}

// Cached is [Client.Peek] without any request.
func (c *Client) Cached(ctx context.Context, src Source) (*Snapshot, error) {
	client, offline := *c, *c.api
	client.api, offline.offline = &offline, true
	return client.Peek(ctx, src)
}

func (c *Client) repo(src Source) *repo {
	return &repo{
		src:       src,
		cache:     newCache(c.cacheDir, src.Repo),
		api:       c.api,
		progress:  c.progress,
		noWeights: c.noWeights,
		addOn:     c.addOn,
		orDrafts:  c.orDrafts,
	}
}

func (c *Client) resolveLocal(src Source) (*Snapshot, error) {
	if err := userfile.BrokenLink(src.Path); err != nil {
		return nil, fmt.Errorf("%s: %w", src.Path, err)
	} else if _, err := os.Stat(src.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: no such file or folder", src.Path)
	} else if err != nil {
		return nil, err
	}
	s := &Snapshot{Source: sdk.Source{Path: src.Path, Type: src.Type}}
	if c.orDrafts {
		return s, withSource(src, s.narrowToDraft())
	}
	return s, nil
}

func withSource(src Source, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", src, err)
}

// Snapshot is a resolved source.
type Snapshot struct {
	Source sdk.Source
	// IsDraft says that the source gave a draft's side file, which no engine need accept as a model.
	IsDraft bool
	repo    *repo // nil for a local source
	// file is a GGUF's name in the repository, or "".
	file string
	// fresh says that the source was just downloaded or updated.
	fresh bool
}

// Explain extends an engine's refusal of a repository's safetensors with a hint, if the repository also has GGUF files.
func (s *Snapshot) Explain(refusal error) error {
	if s.repo == nil || ggufname.Is(s.Source.Path) || sdk.AsError(refusal).Kind != sdk.Unsupported {
		return refusal
	}
	models := s.repo.cache.listing(s.Source.Revision).ggufs().Models()
	if len(models) == 0 {
		return refusal
	}
	gguf := Source{Repo: s.repo.src.Repo, Revision: s.repo.src.Revision, File: models[0].Name}
	return fmt.Errorf("%w (the repository also has GGUF files: try %s)", refusal, gguf)
}

// Fetch downloads those of the named files that the snapshot's folder lacks.
// It does nothing for a local source or a GGUF file.
func (s *Snapshot) Fetch(ctx context.Context, files []string) error {
	if s.repo == nil || s.file != "" {
		return nil
	}
	return withSource(Source{Repo: s.repo.src.Repo}, s.repo.fetch(ctx, s.Source.Revision, files))
}
