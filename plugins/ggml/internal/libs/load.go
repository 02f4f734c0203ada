package libs

import (
	"cmp"
	"fmt"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
)

var loaded Runtime

// Load opens the libraries and checks their layouts. After an error, call nothing in them. It leaves abi.Init to the caller.
func (r Runtime) Load() error {
	if r.Relaunch() != nil {
		return fmt.Errorf("llama.cpp in %s needs a process started under its own loader", r.Dir)
	}
	loaded = r
	return r.Unusable(abi.Load(r.Dir))
}

// Unusable wraps an error from the runtime as a *hardware.Problem that says how to fix it. It returns nil for nil.
func (r Runtime) Unusable(err error) error {
	if err == nil {
		return nil
	}
	next := "Have runtime name a whole build of a version that fits, or leave it unset"
	if folder := r.installedIn(); folder != "" {
		next = fmt.Sprintf("Delete %s to install it again, or set runtime to another", folder)
	}
	return &hardware.Problem{Cause: fmt.Sprintf("the runtime in %s cannot be used: %v", r.Dir, err), Fix: next + " (docs/reference/runtime.md)."}
}

// installedIn returns the folder of a runtime that Tacho installed, and nothing for the user's own.
func (r Runtime) installedIn() string {
	if r.Origin != Prebuilt && r.Origin != Debian {
		return ""
	}
	return cmp.Or(r.Loader, r.Dir)
}

// HowToUpgrade returns instructions for getting a newer llama.cpp than the loaded one.
func HowToUpgrade() string {
	const build = `run "cmake -B build && cmake --build build --target mtmd" in the source of a newer llama.cpp, ` +
		`and set the option runtime to its folder build/bin (docs/reference/runtime.md)`
	if folder := loaded.installedIn(); folder != "" {
		return fmt.Sprintf("delete %s, and the next load installs the newest that it can. If that is too old as well, %s", folder, build)
	}
	return build
}
