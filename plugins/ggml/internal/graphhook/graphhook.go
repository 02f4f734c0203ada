// Package graphhook puts Tacho's kernels for attention, products and the delta rule into libllama's CPU graphs.
//
// libllama shows each node of a graph to a callback before computing it. This one turns each node that it
// can handle into a custom operation, which ggml then calls on its own threads.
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
	// The C functions that stand for claim and compute.
	claimC, computeC uintptr //nolint:unused // The assembly reads claimC.
)

// Hook computes the claimed nodes of one context.
type Hook struct {
	team      *team.Team
	products  products
	attention attending
	delta     deltaJob
	// sequences is that of the context.
	sequences  int
	onlyStores bool
	// taken and declined tell what became of the attention nodes.
	taken, declined atomic.Bool
}

// installed keeps every Hook from the collector, which does not see libllama's pointer to it.
var installed sync.Map

// Fits reports whether this machine and this library can use a Hook. The backends must be loaded.
func Fits() bool { return isa.Best() != isa.Go && Misfit() == nil }

// Install gives a Hook to the context that will be made from params, with their number of threads at most.
// It returns nil unless one [Fits].
func Install(params *llama.ContextParams) *Hook {
	if !Fits() {
		return nil
	}
	// An accelerator such as BLAS takes large products in the same memory as the CPU, and aborts at one that is claimed.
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
	h.attention = newAttending(h.team)
	installed.Store(h, nil)
	return h
}

// Close lets go of the hook's memory, once its context is freed. A nil Hook has none.
func (h *Hook) Close() { installed.Delete(h) }

// AllAttention reports that the context's steps so far had attention nodes, and that our kernel took every one.
// It is false for a nil Hook, without flash attention, and with layers on a GPU.
func (h *Hook) AllAttention() bool { return h != nil && h.taken.Load() && !h.declined.Load() }

// Misfit says, and warns once, why the library keeps out kernels that this machine could run. Otherwise it returns nil.
var Misfit = sync.OnceValue(func() error {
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
		h.claimPast(node)
	default:
		h.claimProduct(node)
	}
}

// compute is called by each of ggml's threads, and they all meet before the next node. The first leads the others.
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
		copyPast(node)
	default:
		if !h.skip(node) {
			h.multiply(node)
		}
	}
	h.team.Dismiss()
}
