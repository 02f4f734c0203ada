package abi

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// files has the runtime's libraries as [Load] found them, by path.
var files map[string]fs.FileInfo

var libraryFile = regexp.MustCompile(`^lib(llama|mtmd|ggml(-[\w.-]+)?)\.(so|dylib)$`)

func list(dir string) map[string]fs.FileInfo {
	found := map[string]fs.FileInfo{}
	entries, _ := os.ReadDir(dir) // Opening the libraries gives the error.
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); libraryFile.MatchString(entry.Name()) {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				found[path] = info
			}
		}
	}
	return found
}

// Files lists the libraries and backends. Their bytes tell one build from another, where the version may not.
func Files() []string { return slices.Sorted(maps.Keys(files)) }

// CheckWhole detects a corrupt or truncated library, which may crash the dynamic loader. It checks only ELF files.
func CheckWhole(path string) error {
	file, err := elf.Open(path)
	_, malformed := errors.AsType[*elf.FormatError](err)
	switch {
	case err == nil:
		_ = file.Close()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s is cut short", filepath.Base(path))
	case malformed && filepath.Ext(path) != ".dylib":
		return fmt.Errorf("%s is no library", filepath.Base(path))
	}
	return nil
}

// VerifyFiles fails if those files are not the ones that were loaded. Call it after reading them.
func VerifyFiles() error {
	same := func(a, b fs.FileInfo) bool { return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) }
	if !maps.EqualFunc(files, list(llama.LibPath()), same) {
		return fmt.Errorf("the runtime in %s changed while the model was loading, so load it again", llama.LibPath())
	}
	return nil
}
