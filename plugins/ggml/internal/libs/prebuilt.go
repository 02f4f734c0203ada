package libs

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hybridgroup/yzma/pkg/loader"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

const maxArchiveSize = 4 << 30

// installPrebuilt installs the release that yzma pins by digest, unless this machine cannot load it.
func installPrebuilt(ctx context.Context, privateDir string, driver CUDAVersion, progress func(string)) (dir string, _ error) {
	b, err := chooseBuild(thisMachine, driver)
	if err != nil {
		return "", err
	}
	dir = b.dir(privateDir)
	return dir, install.Once(ctx, dir, func(staging string) error {
		if err := reach(ctx); err != nil {
			return err
		}
		progress(fmt.Sprintf("downloading llama.cpp %s for %s", Release, b.processor))
		return fetchBuild(ctx, b, staging)
	})
}

// dir gives each CUDA build a folder of its own, so that a new GPU or driver gets the build that fits it.
func (b build) dir(privateDir string) string {
	if b.driver > 0 {
		return install.Dir(privateDir, Prebuilt+"-"+b.processor)
	}
	return install.Dir(privateDir, Prebuilt)
}

func fetchBuild(ctx context.Context, b build, dir string) error {
	assets, err := locate(ctx, b)
	if err != nil {
		return err
	}
	for _, a := range assets {
		if err := fetchArchive(ctx, a, dir); err != nil {
			return err
		}
		// A build that is of no use shows before CUDA's far larger libraries are fetched.
		if err := tryLoading(dir); err != nil {
			return fmt.Errorf("this machine cannot load it: %w", err)
		}
	}
	return nil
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
