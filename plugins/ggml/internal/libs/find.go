package libs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/loader"

	"github.com/tacho/tacho/plugins/ggml/internal/debian"
	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// The settings that pick one way of installing.
const (
	Prebuilt = "prebuilt"
	Debian   = "debian"
)

// Runtime is a build of llama.cpp on this machine.
type Runtime struct {
	// Dir holds the libraries and their backends.
	Dir string
	// Origin is [Prebuilt], [Debian] or "folder".
	Origin string
	// Loader, if set, is the root of the tree whose ld.so the process must run under.
	Loader  string
	Backend Backend
	// Fallback, if set, is why a build that suits the GPUs better could not be had.
	Fallback string
}

// ErrNotInstalled means that [Find] would have to download the runtime.
var ErrNotInstalled = errors.New("the runtime is not installed")

// Find returns the runtime that setting picks for the GPUs, installing it under privateDir if need be. The setting is
// [Prebuilt], [Debian], the absolute path of a folder of libraries or of a copy of Debian's tree,
// or empty for the first that works. Where the named backend cannot run, or a build is damaged, the error is a *hardware.Problem.
// Progress is called only when there is something to install.
func Find(ctx context.Context, privateDir, setting string, gpu GPU, progress func(stage string)) (Runtime, error) {
	if isFolder(setting) {
		own, err := inFolder(setting)
		if err != nil {
			return Runtime{}, unavailable(Base, setting, failures{"folder": err})
		}
		return own, nil
	}
	return find(ctx, privateDir, setting, gpu, func(b build, dir string) error { return b.fetch(ctx, dir, progress) })
}

func (b build) fetch(ctx context.Context, dir string, progress func(stage string)) error {
	if b.origin() == Prebuilt {
		return installPrebuilt(ctx, b, dir, progress)
	}
	progress("installing llama.cpp for " + b.processor + " from Debian")
	if b.backend == Vulkan {
		return debian.Tree(dir).Install(ctx, "libggml-backend-vulkan")
	}
	return debian.Tree(dir).Install(ctx)
}

// Installed is like [Find], but writes nothing. With [ErrNotInstalled], it returns the runtime that Find would download first.
func Installed(ctx context.Context, privateDir, setting string, gpu GPU) (Runtime, error) {
	if isFolder(setting) {
		return inFolder(setting)
	}
	return find(ctx, privateDir, setting, gpu, func(build, string) error { return ErrNotInstalled })
}

func find(ctx context.Context, privateDir, setting string, gpu GPU, fetch func(_ build, dir string) error) (Runtime, error) {
	privateDir, err := filepath.Abs(privateDir)
	if err != nil {
		return Runtime{}, err
	}
	gpu.privateDir = privateDir
	s, origin := search{privateDir: privateDir, fetch: fetch, retry: gpu.Required, failedDownloads: map[string]error{}}, setting
	// Under Debian's loader, any other build would be linked against Debian's ggml.
	if underLoader(debian.Tree(debianCPU.dir(privateDir))) || underLoader(debian.Tree(debianVulkan.dir(privateDir))) {
		origin = Debian
	}
	var passed []string
	for _, backend := range gpu.backends() {
		if backend == Base && gpu.Required && len(passed) > 0 {
			break
		}
		candidates, problem := gpu.choose(thisPlatform, origin, backend)
		if problem != nil {
			if backend == gpu.Named || backend == Base {
				return Runtime{}, problem
			}
			continue
		}
		r, failed, stop := s.first(ctx, candidates)
		if failed == nil {
			if stop == nil {
				s.recordFailures()
			}
			r.Fallback = strings.Join(passed, "; ")
			return r, stop
		}
		err = unavailable(backend, origin, failed)
		passed = append(passed, fmt.Sprintf("the %s build cannot be had (%v)", backend, failed))
	}
	return Runtime{}, err
}

func isFolder(setting string) bool { return setting != "" && setting != Prebuilt && setting != Debian }

// failures has the error from each origin that was tried.
type failures map[string]error

func (f failures) String() string {
	var reasons []string
	for _, origin := range []string{Prebuilt, Debian} {
		if f[origin] != nil {
			reasons = append(reasons, origin+": "+f[origin].Error())
		}
	}
	return strings.Join(reasons, "; ")
}

func unavailable(backend Backend, setting string, failed failures) error {
	untried, what := fmt.Errorf("not tried, as runtime is %q", setting), "runtime"
	if setting == "" {
		untried = errors.New("there is none that fits")
	}
	if backend != Base {
		what = "for " + string(backend)
	}
	reasons := failures{"folder": errors.New("none is named"), Prebuilt: untried, Debian: untried}
	maps.Copy(reasons, failed)
	return fmt.Errorf("no llama.cpp %s is available:\n"+
		"  your own build (runtime = \"/its/folder\"): %w\n"+
		"  the prebuilt release (runtime = %q): %w\n"+
		"  Debian's build (runtime = %q): %w",
		what, reasons["folder"], Prebuilt, reasons[Prebuilt], Debian, reasons[Debian])
}

// libraries are the ones that llama.Load opens.
var libraries = []string{"ggml-base", "ggml", "llama"}

// inFolder returns the runtime in a folder of libraries, or in a copy of Debian's tree.
func inFolder(folder string) (Runtime, error) {
	own := Runtime{Dir: folder, Origin: "folder"}
	if !filepath.IsAbs(folder) {
		return own, fmt.Errorf("%q is not an absolute path", folder)
	}
	if copied := debian.Tree(folder); copied.Exists() {
		own.Dir, own.Loader = copied.LibDir(), folder
	}
	for _, name := range libraries {
		if _, err := os.Stat(loader.GetLibraryFilename(own.Dir, name)); err != nil {
			return own, err
		}
	}
	if i := slices.IndexFunc(gpuBackends, own.Has); i >= 0 {
		own.Backend = gpuBackends[i]
	}
	return own, nil
}

// Has reports whether the backend's library is in the runtime.
func (r Runtime) Has(b Backend) bool {
	return install.Done(loader.GetLibraryFilename(r.Dir, backendLibraries[b]))
}
