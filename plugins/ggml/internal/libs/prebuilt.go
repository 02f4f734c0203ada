package libs

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/hybridgroup/yzma/pkg/loader"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

const maxArchiveSize = 4 << 30

// installPrebuilt installs a build of the release that yzma pins by digest.
func installPrebuilt(ctx context.Context, b build, dir string, progress func(string)) error {
	return install.Once(ctx, dir, func(staging string) error {
		if err := checkReachable(ctx); err != nil {
			return err
		}
		progress(fmt.Sprintf("downloading llama.cpp %s for %s", Release, b.processor))
		assets, err := locate(ctx, b)
		if err != nil {
			return err
		}
		for _, a := range assets {
			if err := fetchArchive(ctx, a, staging); err != nil {
				return err
			}
		}
		return nil
	})
}

// fetchArchive downloads an archive, and unpacks it into dir only after verifying its digest.
func fetchArchive(ctx context.Context, a asset, dir string) error {
	archive, err := os.CreateTemp(dir, "download")
	if err != nil {
		return err
	}
	defer os.Remove(archive.Name())
	defer archive.Close()
	if err := download(ctx, a.url, a.digest, maxArchiveSize, archive); err != nil {
		return err
	}
	return unpack(io.NewSectionReader(archive, 0, maxArchiveSize), dir)
}

// systemParts says what each build needs from the system besides the driver, for error messages.
var systemParts = map[Backend]string{
	ROCm: "; it needs ROCm 10.0, with its libraries on LD_LIBRARY_PATH",
	SYCL: "; it needs Intel's oneAPI, and the variables that its setvars.sh sets",
}

// tryLoading finds out whether the system has the libraries that a build needs. It includes the backends, which
// ggml would skip without a word: the CPU's alone needs OpenMP.
func (r Runtime) tryLoading() (err error) {
	// The GPU's backend goes first, since a loaded library may stay in the process and get linked to the next build.
	for i, file := range r.mainFiles() {
		lib, openErr := loader.Open(file)
		if openErr != nil {
			return fmt.Errorf("this machine cannot load it: %w%s; if it is damaged, delete %s", openErr, systemParts[r.Backend], r.Dir)
		}
		defer func() {
			// A GPU's libraries are slow to load, and are about to be used.
			if err != nil || r.Backend == Base || i > 0 {
				_ = lib.Close()
			}
		}()
	}
	return nil
}
