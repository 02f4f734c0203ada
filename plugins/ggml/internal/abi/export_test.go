package abi

import (
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// ContextBytes is the size of the loaded library's llama_context_params.
func ContextBytes() uintptr {
	if lacksCPUShare {
		return unsafe.Sizeof(llama.ContextParams{}) - cpuShareBytes
	}
	return unsafe.Sizeof(llama.ContextParams{})
}
