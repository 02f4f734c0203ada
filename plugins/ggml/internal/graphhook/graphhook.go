package graphhook

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

var (
	// The numbers of ggml's operations.
	opAttention, opProduct, opExperts, opWrite, opDelta, opCopy, opCustom int32
	// These are the C entry points for claim and compute.
	claimC, computeC uintptr //nolint:unused // The assembly reads claimC.
)

// Hook computes the claimed nodes of one context.
type Hook struct {
	team      *team.Team
	products  products
	attention attentionState
	delta     deltaJob
	// sequences is the context's number of sequences.
	sequences int
	kvOnly    bool
	// taken and declined record whether any attention node was claimed, and whether any was not.
	taken, declined atomic.Bool
}

// installed keeps every Hook alive, since the garbage collector cannot see libllama's pointer to it.
var installed sync.Map

// Supported reports whether this machine and this library can use a Hook. The backends must be loaded.
func Supported() bool { return isa.Best() != isa.Go && Incompatibility() == nil }

// Install adds a Hook to the parameters of a context that is about to be created. The context must not use more threads
// than params has now. It returns nil unless hooks are [Supported].
func Install(params *llama.ContextParams) *Hook {
	if !Supported() {
		return nil
	}
	// An accelerator backend such as BLAS takes large products in host memory, and aborts on a claimed one.
	for accelerator() != 0 {
		llama.GGMLBackendUnload(llama.GGMLBackendDeviceBackendReg(accelerator()))
	}
	threads := int(max(params.NThreads, params.NThreadsBatch))
	// Each of ggml's threads takes a P. With none to spare, Go's monitor takes them back after every call
	// and wakes threads to look for work, which cost 5 ms a step on two cores.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), threads+2))
	h := newHook(threads)
	h.sequences = int(params.NSeqMax)
	params.CbEval, params.CbEvalUserData = filterC, uintptr(unsafe.Pointer(h))
	return h
}

func accelerator() llama.GGMLBackendDevice {
	return llama.GGMLBackendDeviceByType(llama.GGMLBackendDeviceTypeACCEL)
}

func newHook(threads int) *Hook {
	h := &Hook{team: team.Borrow(threads)}
	h.products.driver = matmul.NewDriver(h.team)
	h.attention = newAttentionState(h.team)
	installed.Store(h, nil)
	return h
}

// Close releases the hook. Call it after freeing its context. It does nothing to a nil Hook.
func (h *Hook) Close() { installed.Delete(h) }

// AllAttention reports that the context's steps so far had attention nodes, and that our kernel took every one.
// It is false for a nil Hook, without flash attention, and with layers on a GPU.
func (h *Hook) AllAttention() bool { return h != nil && h.taken.Load() && !h.declined.Load() }

// Incompatibility returns why the loaded library cannot use kernels that this processor could run, or nil. It logs a
// warning the first time.
var Incompatibility = sync.OnceValue(func() error {
	if isa.Best() == isa.Go {
		return nil
	}
	keepThreads()
	err := bindGGML()
	if err == nil {
		err = probe()
	}
	if err != nil {
		hclog.Default().Warn("Tacho's CPU kernels do not fit this llama.cpp, so its own are used, which batch more slowly. "+
			"To have them, set runtime to a tested version or upgrade Tacho", "reason", err, "tested", abi.Tested)
	}
	return err
})

// claim sees a node before it is computed, and takes it if our kernels can.
func claim(node *tensor, h *Hook) {
	switch onCPU := node.inHostMemory(); {
	case node.op == opAttention && onCPU && h.claimAttention(node):
		h.taken.Store(true)
	case node.op == opAttention:
		h.declined.Store(true)
	case !onCPU:
	case node.op == opWrite:
		h.attention.noteWrite(node)
	case node.op == opDelta:
		h.claimDelta(node)
	case node.op == opCopy:
		h.claimConvState(node)
	default:
		h.claimProduct(node)
	}
}

// compute runs a claimed node. Each of ggml's threads calls it, and they all synchronize before the next node. Thread 0
// leads the team.
func compute(node *tensor, thread, threads int32, h *Hook) {
	if thread > 0 {
		h.team.Help(int(thread))
		return
	}
	h.team.Use(int(threads))
	switch original := node.original(); original.op {
	case opAttention:
		h.attend(node, original.params)
	case opDelta:
		h.applyDelta(node)
	case opCopy:
		copyConvState(node)
	default:
		if !h.skip(node) {
			h.multiply(node)
		}
	}
	h.team.Dismiss()
}
