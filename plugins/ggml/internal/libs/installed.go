package libs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/loader"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/debian"
	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// asInstalled returns the build with the requirements of its installed version, which may be older than the one to download.
func (b build) asInstalled(privateDir string) build {
	dir := b.dir(privateDir)
	if privateDir == "" || !install.Done(dir) {
		return b
	}
	b.glibc = 0 // Loading it shows whether glibc is new enough.
	if toolkit := toolkitIn(dir); toolkit > 0 {
		b.cuda.toolkit, b.cuda.driver = toolkit, max(toolkit-toolkit%1000, driver550)
	}
	return b
}

// toolkitIn returns the version of the CUDA runtime that came with a build, or 0 if there is none. It does not start the driver.
func toolkitIn(dir string) (version hardware.Version) {
	names, _ := fs.Glob(os.DirFS(dir), "libcudart.so*")
	if len(names) == 0 || abi.CheckWhole(filepath.Join(dir, names[0])) != nil {
		return 0
	}
	library, err := purego.Dlopen(filepath.Join(dir, names[0]), purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return 0
	}
	defer func() { _ = purego.Dlclose(library) }()
	if address, err := purego.Dlsym(library, "cudaRuntimeGetVersion"); err == nil {
		var get func(*hardware.Version) int32
		purego.RegisterFunc(&get, address)
		get(&version)
	}
	return version
}

var sharedObject = regexp.MustCompile(`\.so(\.\d+)*$`)

// checkFiles finds damage to an installed runtime, before anything in it is opened or run.
func (r Runtime) checkFiles() error {
	needed := r.mainFiles()
	if r.Loader != "" {
		needed = append(needed, debian.Tree(r.Loader).Loader(), filepath.Join(r.Dir, "libc.so.6"))
	}
	for _, file := range needed {
		if !install.Done(file) {
			return r.Unusable(fmt.Errorf("%s is missing", filepath.Base(file)))
		}
	}
	entries, _ := os.ReadDir(r.Dir)
	for _, entry := range entries {
		if sharedObject.MatchString(entry.Name()) {
			if err := abi.CheckWhole(filepath.Join(r.Dir, entry.Name())); err != nil {
				return r.Unusable(err)
			}
		}
	}
	return nil
}

// mainFiles are the GPU's backend, if any, and then the [libraries] and a backend for the CPU.
func (r Runtime) mainFiles() (files []string) {
	if r.Backend != Base {
		files = append(files, loader.GetLibraryFilename(r.Dir, backendLibraries[r.Backend]))
	}
	for _, name := range libraries {
		files = append(files, loader.GetLibraryFilename(r.Dir, name))
	}
	if variants, _ := fs.Glob(os.DirFS(r.Dir), "libggml-cpu*"); len(variants) > 0 {
		return append(files, filepath.Join(r.Dir, variants[0]))
	}
	return append(files, loader.GetLibraryFilename(r.Dir, "ggml-cpu"))
}
