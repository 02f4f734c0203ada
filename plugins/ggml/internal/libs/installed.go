package libs

import (
	"errors"

	"github.com/tacho/tacho/plugins/ggml/internal/debian"
	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// ErrNotInstalled is a runtime that [Find] would have to download.
var ErrNotInstalled = errors.New("the runtime is not installed")

// Installed returns what [Find] would, if that is on the machine already. privateDir is absolute.
func Installed(privateDir, setting string, driver CUDAVersion) (Runtime, error) {
	if setting != "" && setting != Prebuilt && setting != Debian {
		return inFolder(setting)
	}
	prebuilt, tree := install.Dir(privateDir, Prebuilt), debian.Tree(install.Dir(privateDir, Debian))
	if b, err := chooseBuild(thisMachine, driver); err == nil && driver > 0 && setting != Debian {
		prebuilt, setting = b.dir(privateDir), Prebuilt
	}
	switch {
	case setting != Debian && install.Done(prebuilt):
		return Runtime{Dir: prebuilt, Origin: Prebuilt}, nil
	case setting != Prebuilt && install.Done(string(tree)):
		return Runtime{Dir: tree.LibDir(), Origin: Debian, Loader: string(tree)}, nil
	}
	return Runtime{}, ErrNotInstalled
}

// inFolder takes a folder of libraries, or a copy of Debian's tree.
func inFolder(folder string) (Runtime, error) {
	own := Runtime{Dir: folder, Origin: "folder"}
	if copied := debian.Tree(folder); copied.Exists() {
		own.Dir, own.Loader = copied.LibDir(), folder
	}
	return own, checkFolder(own.Dir)
}
