package libs

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hybridgroup/yzma/pkg/loader"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

const maxArchiveSize = 4 << 30

// installPrebuilt installs a build of the release that yzma pins by digest.
func installPrebuilt(ctx context.Context, b build, dir string, progress func(string)) error {
	return install.Once(ctx, dir, func(staging string) error {
		if err := reach(ctx); err != nil {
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

// fetchArchive unpacks nothing before the whole archive has passed its digest.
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

// systemParts are what a build takes from the system, beyond the driver.
var systemParts = map[Backend]string{
	ROCm: "; it needs ROCm 10.0, with its libraries on LD_LIBRARY_PATH",
	SYCL: "; it needs Intel's oneAPI, and the variables that its setvars.sh sets",
}

// tryLoading finds out whether the system has the libraries that a build needs. It includes the backends, which
// ggml would skip without a word: the CPU's alone needs OpenMP.
func tryLoading(dir string, backend Backend) (err error) {
	var files []string
	if backend != Base { // It goes first, since a library that has loaded may stay, and be linked to the next build.
		files = append(files, loader.GetLibraryFilename(dir, backendLibraries[backend]))
	}
	for _, name := range libraries {
		files = append(files, loader.GetLibraryFilename(dir, name))
	}
	if variants, _ := fs.Glob(os.DirFS(dir), "libggml-cpu*"); len(variants) > 0 {
		files = append(files, filepath.Join(dir, variants[0]))
	}
	for i, file := range files {
		lib, openErr := loader.Open(file)
		if openErr != nil {
			return fmt.Errorf("this machine cannot load it: %w%s", openErr, systemParts[backend])
		}
		defer func() {
			// A GPU's libraries are slow to load, and are about to be used.
			if err != nil || backend == Base || i > 0 {
				_ = lib.Close()
			}
		}()
	}
	return nil
}
