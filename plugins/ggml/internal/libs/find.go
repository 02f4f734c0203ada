// Package libs finds or installs the llama.cpp libraries, and loads them. It is not public API.
package libs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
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
	Loader string
}

// GPU says what a runtime is to do about CUDA. The zero value asks for none.
type GPU struct {
	Driver CUDAVersion
	// Required rules out a build without CUDA, where the one for the driver cannot be had.
	Required bool
}

// Find returns the runtime that setting picks, installing it under privateDir if need be. The setting is
// [Prebuilt], [Debian], the absolute path of a folder of libraries or of a copy of Debian's tree,
// or empty for the first that works.
// Progress is called only when there is something to install.
func Find(ctx context.Context, privateDir, setting string, gpu GPU, progress func(stage string)) (Runtime, error) {
	privateDir, err := filepath.Abs(privateDir)
	if err != nil {
		return Runtime{}, err
	}
	prebuiltDir := install.Dir(privateDir, Prebuilt)
	tree := debian.Tree(install.Dir(privateDir, Debian))
	if setting == "" && underLoader(tree) { // here any other build would be linked against Debian's ggml
		setting = Debian
	}
	if gpu.Driver > 0 && (setting == "" || setting == Prebuilt) {
		dir, err := installPrebuilt(ctx, privateDir, gpu.Driver, progress)
		if err == nil {
			return Runtime{Dir: dir, Origin: Prebuilt}, nil
		} else if gpu.Required || ctx.Err() != nil {
			return Runtime{}, fmt.Errorf("no llama.cpp for CUDA is available (runtime = \"/its/folder\" names your own): %w", err)
		}
		hclog.Default().Warn("llama.cpp for CUDA cannot be installed", "reason", err)
	}
	if setting == "" {
		switch {
		case install.Done(prebuiltDir):
			setting = Prebuilt
		case install.Done(string(tree)):
			setting = Debian
		}
	}

	picked := fmt.Errorf("not tried, as runtime is %q", setting)
	folderErr, prebuiltErr, debianErr := errors.New("none is named"), picked, picked
	if setting != "" && setting != Prebuilt && setting != Debian {
		var own Runtime
		if own, folderErr = inFolder(setting); folderErr == nil {
			return own, nil
		}
	}
	if setting == "" || setting == Prebuilt {
		if _, prebuiltErr = installPrebuilt(ctx, privateDir, 0, progress); prebuiltErr == nil {
			return Runtime{Dir: prebuiltDir, Origin: Prebuilt}, nil
		}
	}
	if (setting == "" || setting == Debian) && ctx.Err() == nil {
		if !install.Done(string(tree)) {
			progress("installing llama.cpp from Debian")
		}
		if debianErr = tree.Install(ctx); debianErr == nil {
			return Runtime{Dir: tree.LibDir(), Origin: Debian, Loader: string(tree)}, nil
		}
	}
	if ctx.Err() != nil {
		return Runtime{}, ctx.Err()
	}
	return Runtime{}, fmt.Errorf("no llama.cpp runtime is available:\n"+
		"  your own build (runtime = \"/its/folder\"): %w\n"+
		"  the prebuilt release (runtime = %q): %w\n"+
		"  Debian's build (runtime = %q): %w",
		folderErr, Prebuilt, prebuiltErr, Debian, debianErr)
}

// libraries are the ones that llama.Load opens.
var libraries = []string{"ggml-base", "ggml", "llama"}

func checkFolder(dir string) error {
	if !filepath.IsAbs(dir) {
		return fmt.Errorf("%q is not an absolute path", dir)
	}
	for _, name := range libraries {
		if _, err := os.Stat(loader.GetLibraryFilename(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
