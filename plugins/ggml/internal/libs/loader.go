package libs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/tacho/tacho/plugins/ggml/internal/debian"
)

// loaderVar carries [Runtime.Loader] to a new process.
const loaderVar = "TACHO_GGML_LOADER"

// Relaunch returns nil if this process can load r. Otherwise it returns the variables that make
// [EnterLoader] prepare a new one: Debian's build needs its own glibc, and a process cannot change glibc.
func (r Runtime) Relaunch() map[string]string {
	if r.Loader == "" || underLoader(debian.Tree(r.Loader)) {
		return nil
	}
	return map[string]string{loaderVar: r.Loader}
}

// EnterLoader starts the program again under the loader that [Runtime.Relaunch] asked for, if any, with the
// same process id, arguments and inherited descriptors. Call it first in main. Under the loader,
// os.Executable names the loader and not the program.
func EnterLoader() error {
	tree := debian.Tree(os.Getenv(loaderVar))
	if tree == "" || underLoader(tree) {
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	// A container may have NVIDIA's libraries only on this path.
	further := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	args := slices.Concat(tree.Command(further...), []string{"--argv0", os.Args[0], program}, os.Args[1:])
	return fmt.Errorf("starting under %s: %w", args[0], syscall.Exec(args[0], args, os.Environ()))
}

func underLoader(tree debian.Tree) bool {
	self, selfErr := os.Stat("/proc/self/exe")
	loader, loaderErr := os.Stat(tree.Loader())
	return selfErr == nil && loaderErr == nil && os.SameFile(self, loader)
}
