package libs

import (
	"cmp"
	"fmt"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
)

var loaded Runtime

// Load opens the libraries and checks their layouts. After an error, call nothing in them. It leaves abi.Init to the caller.
func (r Runtime) Load() error {
	if r.Relaunch() != nil {
		return fmt.Errorf("llama.cpp in %s needs a process started under its own loader", r.Dir)
	}
	loaded = r
	err := abi.Load(r.Dir)
	if err == nil {
		return nil
	}
	next := "Have runtime name a whole build of a version that fits, or leave it unset"
	if folder := r.installedIn(); folder != "" {
		next = fmt.Sprintf("Delete %s to install it again, or set runtime to another", folder)
	}
	return fmt.Errorf("the runtime in %s cannot be used: %w. %s (docs/runtime.md)", r.Dir, err, next)
}

// installedIn returns the folder of a runtime that Tacho installed, and nothing for the user's own.
func (r Runtime) installedIn() string {
	if r.Origin != Prebuilt && r.Origin != Debian {
		return ""
	}
	return cmp.Or(r.Loader, r.Dir)
}

// HowToUpgrade tells the ways to a newer llama.cpp than the one that is loaded.
func HowToUpgrade() string {
	const build = `run "cmake -B build && cmake --build build --target mtmd" in the source of a newer llama.cpp, ` +
		`and set the option runtime to its folder build/bin (docs/runtime.md)`
	if folder := loaded.installedIn(); folder != "" {
		return fmt.Sprintf("delete %s, and the next load installs the newest that it can. If that is too old as well, %s", folder, build)
	}
	return build
}
