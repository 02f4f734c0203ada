package libs

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"runtime"
	"time"

	"github.com/hybridgroup/yzma/pkg/download"
	"github.com/hybridgroup/yzma/pkg/loader"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// reachTimeout bounds the wait on a network that drops packets, where yzma would wait far longer.
const reachTimeout = 5 * time.Second

// installPrebuilt installs the release that yzma pins by digest, unless this machine cannot load it.
func installPrebuilt(ctx context.Context, dir string, progress func(string)) error {
	return install.Once(ctx, dir, func(staging string) error {
		target, err := machineTarget()
		if err != nil {
			return err
		}
		if err := reach(ctx, target); err != nil {
			return err
		}
		progress(fmt.Sprintf("downloading llama.cpp %s for %s", install.Version, target.Processor))
		if err := download.Install(ctx, target, staging, cancelOn{ctx}, nil); err != nil {
			return err
		}
		if err := tryLoading(staging); err != nil {
			return fmt.Errorf("this machine cannot load it: %w", err)
		}
		return nil
	})
}

func machineTarget() (download.Target, error) {
	target := download.Target{Processor: download.CPU}
	var err error
	if target.OS, err = download.ParseOS(runtime.GOOS); err != nil {
		return target, err
	}
	if target.Arch, err = download.ParseArch(runtime.GOARCH); err != nil {
		return target, err
	}
	if found, version := download.HasCUDA(); found {
		target.Processor, target.CUDAVersion = download.CUDA, version
	} else if target.OS == download.Darwin && target.Arch == download.ARM64 {
		target.Processor = download.Metal
	}
	return target, nil
}

// reach checks that the release's host answers at all.
func reach(ctx context.Context, target download.Target) error {
	target.Version = download.DefaultTag()
	urls, err := download.DefaultResolver.Resolve(target)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, urls[0], nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w", req.URL.Host, err)
	}
	return resp.Body.Close()
}

// cancelOn is a progress tracker that ends a download with its context, which yzma does not pass on.
type cancelOn struct{ ctx context.Context }

func (c cancelOn) TrackProgress(_ string, _, _ int64, body io.ReadCloser) io.ReadCloser {
	context.AfterFunc(c.ctx, func() { _ = body.Close() })
	return body
}

// tryLoading finds out whether the system's libraries are new enough. It includes a CPU backend,
// which alone needs OpenMP, and which ggml would skip without a word.
func tryLoading(dir string) error {
	var files []string
	for _, name := range libraries {
		files = append(files, loader.GetLibraryFilename(dir, name))
	}
	if variants, _ := filepath.Glob(filepath.Join(dir, "libggml-cpu*")); len(variants) > 0 {
		files = append(files, variants[0])
	}
	for _, file := range files {
		lib, err := loader.Open(file)
		if err != nil {
			return err
		}
		defer lib.Close()
	}
	return nil
}
