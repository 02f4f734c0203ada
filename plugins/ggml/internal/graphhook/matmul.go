package graphhook

import (
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
	"golang.org/x/sys/cpu"

	"github.com/tacho/tacho/plugins/ggml/internal/matmul"
)

// With VNNI but no AVX-512, ggml has instructions that our kernels lack, and they have not been compared.
var beatsGGML = cpu.X86.HasAVX512VNNI || !cpu.X86.HasAVXVNNI

// repacked names the buffers in which ggml rearranges weights.
const repacked = "CPU_REPACK"

// claimProduct takes a product of dense activations with a plain matrix of Q4_0 or Q8_0.
func (h *Hook) claimProduct(node *tensor) bool {
	weights, in := node.sources[0], node.sources[1]
	// The first four parameters are hints.
	if !node.usesOnly(2, 4) || !matmul.Supports(weights.size[1], weights.size[0]) || weights.buffer == 0 || weights.viewOf != 0 ||
		!in.isMatrix(llama.GGMLTypeF32, 4, 1) || !node.isMatrix(llama.GGMLTypeF32, 4, 1) || !beatsGGML {
		return false
	}
	switch buffer := ggml.bufferName(weights.buffer); {
	case buffer == repacked && weights.isMatrix(llama.GGMLTypeQ4_0, 18, 32):
		node.become(h)
	case (buffer == "CPU" || buffer == "CPU_Mapped") && weights.isMatrix(llama.GGMLTypeQ8_0, 34, 32):
		node.become(h)
	}
	return node.op == opCustom
}

// isMatrix reports two dense dimensions of that type, whose blocks hold so many elements in so many bytes.
func (t *tensor) isMatrix(kind llama.GGMLType, bytes, elements int) bool {
	return t.holds(kind, bytes) && t.size[2] == 1 && t.stride[1] == t.size[0]/elements*bytes
}

type products struct {
	matmul.Problem
	shares int
}

func (p *products) Do(share, _ int) { p.Solve(share, p.shares) }

func (h *Hook) multiply(node *tensor) {
	weights, in := node.sources[0], node.sources[1]
	p := matmul.Problem{
		Rows: in.size[1], Columns: weights.size[1], Depth: in.size[0], Format: map[bool]matmul.Format{true: matmul.Q8}[weights.kind == llama.GGMLTypeQ8_0],
		In:      unsafe.Slice((*float32)(in.data), in.size[0]*in.size[1]),
		Out:     unsafe.Slice((*float32)(node.data), node.size[0]*node.size[1]),
		Weights: unsafe.Slice((*byte)(weights.data), weights.size[1]*weights.stride[1]),
	}
	h.products = products{p, h.team.Active()}
	h.team.Run(h.products.shares, &h.products)
}
