package libs

import (
	"fmt"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
)

// Load opens the libraries and checks their layouts. After an error, call nothing in them. It leaves abi.Init to the caller.
func (r Runtime) Load() error {
	if r.Relaunch() != nil {
		return fmt.Errorf("llama.cpp in %s needs a process started under its own loader", r.Dir)
	}
	return abi.Load(r.Dir)
}
