package graphhook

import (
	"errors"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// convState is one channel's past inputs, for a convolution with four taps.
type convState = [3]float32

// claimConvState claims the copy of each channel's past inputs into the sequences' states. ggml calls memcpy for each
// channel, and llama.cpp 0.7.0 makes one such copy in every step for each token that it could roll back.
func (h *Hook) claimConvState(node *tensor) bool {
	const taps = len(convState{})
	from := node.sources[0]
	if !node.usesOnly(2, 0) || !from.holds(llama.GGMLTypeF32, 4) || !node.holds(llama.GGMLTypeF32, 4) || !from.inHostMemory() ||
		from.size[0] != taps || node.size != [4]int{taps * from.size[1], from.size[2], 1, 1} {
		return false
	}
	// The earlier states are stored after the sequences' current ones. A whole span is never rolled back, so a state
	// from before this step is never read, and need not be copied.
	if from.viewOf != nil && from.viewFrom == 0 && int(node.viewFrom) >= h.sequences*node.stride[1] {
		node.op = opNone
	} else {
		node.makeCustom(h)
	}
	return true
}

func copyConvState(node *tensor) {
	from := node.sources[0]
	for sequence := range from.size[2] {
		to := unsafe.Slice((*convState)(unsafe.Add(node.data, sequence*node.stride[1])), from.size[1])
		first, stride := unsafe.Add(from.data, sequence*from.stride[2]), from.stride[1]
		for i := range to {
			past := (*convState)(unsafe.Add(first, i*stride))
			to[i][0], to[i][1], to[i][2] = past[0], past[1], past[2]
		}
	}
}

func (w *workspace) compareConvState() error {
	const channels, sequences = 7, 2
	from := input(w, llama.GGMLTypeF32, [4]int{5, channels, sequences, 1}, noise())
	to := input(w, llama.GGMLTypeF32, [4]int{3 * channels, sequences, 1, 1}, noise())
	from.size[0] = 3 // As in a view of some of the columns.
	node := ggml.copy(w.context, from, to)
	if opCopy = node.op; node.sources != [10]*tensor{from, to} || node.data != to.data {
		return errors.New("a copy is laid out differently")
	}
	node.buffer = to.buffer
	return w.compare("a copy of past inputs", w.hook.claimConvState, node)
}
