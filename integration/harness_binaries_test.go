package integration

import (
	"io/fs"
	"log"
	"os/exec"
	"path/filepath"
	"sync"
)

// buildBinaries brings bin up to date, so that `go test` by itself never runs an old build.
func buildBinaries() {
	if output, err := exec.Command("make", "-C", inRepository(), "build").CombinedOutput(); err != nil {
		log.Fatalf("make build: %v\n%s", err, output)
	}
}

// watchSources makes go test forget a cached result when the binaries' sources change. This package imports few of
// them, but go test also tracks the files and folders that a running test reads.
var watchSources = sync.OnceValue(func() error {
	for _, path := range []string{"api", "configs", "core", "plugins", "sdk", "go.mod", "Makefile"} {
		if err := filepath.WalkDir(inRepository(path), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
})
