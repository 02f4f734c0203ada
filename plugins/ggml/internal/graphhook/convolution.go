package graphhook

import (
	"errors"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// pastInputs is what a convolution of four taps keeps of one channel.
type pastInputs = [3]float32

// claimPast takes a copy of each channel's past inputs into the states of some sequences. ggml calls memcpy for each channel,
// and 0.7.0 makes such a copy in every step for each token that it could take back.
func (h *Hook) claimPast(node *tensor) bool {
	const taps = len(pastInputs{})
	from := node.sources[0]
	if !node.usesOnly(2, 0) || !from.holds(llama.GGMLTypeF32, 4) || !node.holds(llama.GGMLTypeF32, 4) || !from.inHostMemory() ||
		from.size[0] != taps || node.size != [4]int{taps * from.size[1], from.size[2], 1, 1} {
		return false
	}
	// The earlier states lie after the sequences' own. A whole span is never taken back, so none from before the step is read.
	if from.viewOf != nil && from.viewFrom == 0 && int(node.viewFrom) >= h.sequences*node.stride[1] {
		node.op = opNone
	} else {
		node.become(h)
	}
	return true
}

func copyPast(node *tensor) {
	from := node.sources[0]
	for sequence := range from.size[2] {
		to := unsafe.Slice((*pastInputs)(unsafe.Add(node.data, sequence*node.stride[1])), from.size[1])
		first, stride := unsafe.Add(from.data, sequence*from.stride[2]), from.stride[1]
		for i := range to {
			past := (*pastInputs)(unsafe.Add(first, i*stride))
			to[i][0], to[i][1], to[i][2] = past[0], past[1], past[2]
		}
	}
}

func (w *workspace) comparePast() error {
	const channels, sequences = 7, 2
	from := input(w, llama.GGMLTypeF32, [4]int{5, channels, sequences, 1}, noise())
	to := input(w, llama.GGMLTypeF32, [4]int{3 * channels, sequences, 1, 1}, noise())
	from.size[0] = 3 // As in a view of some of the columns.
	node := ggml.copy(w.context, from, to)
	if opCopy = node.op; node.sources != [10]*tensor{from, to} || node.data != to.data {
		return errors.New("a copy is laid out differently")
	}
	node.buffer = to.buffer
	return w.compare("a copy of past inputs", w.hook.claimPast, node)
}
