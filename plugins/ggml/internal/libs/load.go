package libs

import (
	"fmt"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/install"
)

// Load opens the libraries and checks their version. After an error, call nothing in them:
// another version's structs are laid out differently. It leaves llama.Init to the caller.
func (r Runtime) Load() error {
	if r.Relaunch() != nil {
		return fmt.Errorf("llama.cpp in %s needs a process started under its own loader", r.Dir)
	}
	if err := llama.Load(r.Dir); err != nil {
		return fmt.Errorf("loading llama.cpp %s from %s: %w", install.Version, r.Dir, err)
	}
	if got := llama.Version(); !isPinned(got) {
		return fmt.Errorf("%s holds llama.cpp %s, and this Tacho needs %s", r.Dir, got, install.Version)
	}
	return nil
}

// isPinned allows a suffix such as "-dev", which tells how a version was built.
func isPinned(version string) bool {
	number, _, _ := strings.Cut(version, "-")
	return number == install.Version
}
