package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tacho/tacho/core/internal/manifest"
)

// RegistryHost is where Ollama's library is.
const RegistryHost = "registry.ollama.ai"

const (
	registryURL  = "https://" + RegistryHost
	manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	maxManifest  = 1 << 20
)

var errNoRegistry = errors.New("the registry of Ollama cannot be reached")

// Registry downloads from Ollama's registry. Its callers must have checked the names of repositories and tags.
type Registry struct {
	api      *api
	progress *progress
}

// Registry returns a client that sends no token.
func (c *Client) Registry() Registry {
	a := newAPI(registryURL, "", c.api.offline, c.api.log)
	a.refusal, a.unreachable = registryRefusal, errNoRegistry
	a.http.HTTPClient.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Scheme != "https" || len(earlier) >= 10 {
			return errors.New("it redirects too often, or away from HTTPS")
		}
		return nil
	}
	return Registry{a, c.progress}
}

func registryRefusal(resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusNotFound:
		return notFound("Ollama's registry has no such model or tag")
	case http.StatusUnauthorized:
		return notFound("Ollama's registry has no such public model, and Tacho does not sign in")
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 200))
	answer := resp.Status + " " + strings.Join(strings.Fields(string(body)), " ")
	if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests {
		return fmt.Errorf("%w: %s", errNoRegistry, answer)
	}
	return fmt.Errorf("the registry of Ollama refused: %s", answer)
}

// Manifest returns the text that lists a model's blobs. A repository is like "library/gemma3".
func (r Registry) Manifest(ctx context.Context, repo, tag string) ([]byte, error) {
	resp, err := r.api.get(ctx, registryURL+"/v2/"+repo+"/manifests/"+tag, 0, manifestType)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxManifest))
}

// Download puts a blob that has passed its Check at path, unless it is there. It holds the lock file meanwhile.
func (r Registry) Download(ctx context.Context, repo string, b manifest.Layer, path, lock string) error {
	return transfer{
		file: file{Size: b.Size, LFSSHA256: strings.TrimPrefix(b.Digest, "sha256:")},
		repo: repo, name: b.Digest[:19], path: path, lock: lock, progress: r.progress,
		open: func(ctx context.Context, offset int64) (*http.Response, error) {
			return r.api.get(ctx, registryURL+"/v2/"+repo+"/blobs/"+b.Digest, offset)
		},
		mark: func(string, bool) error { return nil },
	}.run(ctx)
}
