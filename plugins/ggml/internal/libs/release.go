package libs

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Release is the version of llama.cpp that is installed prebuilt: the one that yzma pins.
const Release = "1.0.0"

// The repositories whose releases hold the builds. yzma's makers build what llama.cpp's do not.
const (
	upstream = "ggml-org/llama.cpp"
	builder  = "hybridgroup/llama-cpp-builder"
)

// manifestSHA256 is yzma's pin of the builder's manifest, which has the digest of every archive.
// yzma's own downloader is not used, as it brings three clouds' SDKs into the build.
var manifestSHA256 = "7a0e37e1955c33346ada1885beda2cebe419f7e34ebc37aa5861c789b4e36b6b"

var (
	manifestURL = assetURL(builder, "v"+Release, "v"+Release+".json")
	errDigest   = errors.New("its digest is not the pinned one")
)

const (
	// reachTimeout bounds the wait on a network that drops packets.
	reachTimeout    = 5 * time.Second
	maxManifestSize = 8 << 20
)

func assetURL(repository, tag, name string) string {
	return fmt.Sprintf("https://github.com/%s/releases/download/%s/%s", repository, tag, name)
}

// checkReachable checks that the release's host answers at all.
func checkReachable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, manifestURL, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w", req.URL.Host, err)
	}
	return resp.Body.Close()
}

type asset struct{ url, digest string }

// locate looks a build's archives up in the manifest.
func locate(ctx context.Context, b build) (assets []asset, _ error) {
	var text strings.Builder
	if err := download(ctx, manifestURL, manifestSHA256, maxManifestSize, &text); err != nil {
		return nil, err
	}
	var manifest struct {
		Sources map[string]struct {
			Tag    string
			Assets map[string]struct{ SHA256 string }
		}
	}
	if err := json.Unmarshal([]byte(text.String()), &manifest); err != nil {
		return nil, fmt.Errorf("%s: %w", manifestURL, err)
	}
	source := manifest.Sources[b.repository]
	for _, name := range b.archives(source.Tag) {
		entry, listed := source.Assets[name]
		if !listed {
			return nil, fmt.Errorf("%s does not list %s", manifestURL, name)
		}
		assets = append(assets, asset{assetURL(b.repository, source.Tag, name), entry.SHA256})
	}
	return assets, nil
}

// download writes at most limit bytes to w, which are not to be used unless it succeeds.
func download(ctx context.Context, url, digest string, limit int64, w io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, resp.Status)
	}
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(w, sum), io.LimitReader(resp.Body, limit)); err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}
	if !strings.EqualFold(fmt.Sprintf("%x", sum.Sum(nil)), digest) {
		return fmt.Errorf("%s: %w", url, errDigest)
	}
	return nil
}
