package graphhook

import (
	"slices"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
)

// These are the indices of a product's sources. Only a product with experts has the last.
const (
	productWeights = iota
	productInputs
	chosenExperts
)

// kernels maps each ggml type to Tacho's kernels for it.
var kernels = func() map[llama.GGMLType]*matmul.Kernels {
	all := map[llama.GGMLType]*matmul.Kernels{}
	for number, kind := range map[llama.GGMLType]*matmul.Type{
		0: matmul.F32, 1: matmul.F16, 2: matmul.Q4_0, 3: matmul.Q4_1, 6: matmul.Q5_0, 7: matmul.Q5_1, 8: matmul.Q8_0,
		10: matmul.Q2K, 11: matmul.Q3K, 12: matmul.Q4K, 13: matmul.Q5K, 14: matmul.Q6K,
		20: matmul.IQ4NL, 23: matmul.IQ4XS, 30: matmul.BF16, 39: matmul.MXFP4,
	} {
		all[number] = kind.On(isa.Best())
	}
	return all
}()

// claimProduct takes a product of floats with one matrix, with one for each head, or with the chosen experts.
func (h *Hook) claimProduct(node *tensor) bool {
	weights, in, sources := node.sources[productWeights], node.sources[productInputs], chosenExperts
	if node.op == opExperts {
		sources++
	}
	// The first four parameters are hints. The second names a matrix for which ggml has a quicker way.
	k := kernels[weights.kind]
	if k == nil || !node.usesOnly(sources, 4) || node.params[1] != 0 || !weights.isStored() || weights.size[3] != 1 ||
		weights.stride[1]*k.Weights != weights.size[0]*k.Bytes ||
		!in.holds(llama.GGMLTypeF32, 4) || !node.holds(llama.GGMLTypeF32, 4) {
		return false
	}
	node.makeCustom(h)
	return true
}

// isStored reports whether t is a constant in plain host memory. It is false for weights that ggml has repacked.
func (t *tensor) isStored() bool {
	if t.viewOf != nil {
		t = t.viewOf
	}
	return t.op == opNone && t.inHostMemory()
}

// products is the memory for describing one node to the driver.
type products struct {
	driver   *matmul.Driver
	matrices []matmul.Matrix
	// rows has the input rows of each matrix.
	rows [][]matmul.Row
	list []matmul.Product
	// These hold the padded copies.
	weights []byte
	inputs  []float32
}

// pad extends each run of values with zeros to the padded length. Only float weights, such as a LoRA adapter of rank 4,
// can end inside one of the kernels' blocks.
func pad[T any](room *[]T, values []T, run, padded int) []T {
	if run == padded {
		return values
	}
	first := len(*room)
	for part := range slices.Chunk(values, run) {
		*room = append(append(*room, part...), make([]T, padded-run)...)
	}
	return (*room)[first:]
}

func (h *Hook) multiply(node *tensor) {
	p, weights, in := &h.products, node.sources[productWeights], node.sources[productInputs]
	count, k := weights.size[2], kernels[weights.kind]
	blocks := (weights.size[0] + k.Weights - 1) / k.Weights
	p.list, p.weights, p.inputs = p.list[:0], p.weights[:0], p.inputs[:0]
	if len(p.rows) < count {
		p.rows, p.matrices = slices.Concat(p.rows, make([][]matmul.Row, count-len(p.rows))), make([]matmul.Matrix, count)
	}
	for j := range node.size[2] {
		for i := range node.size[1] {
			matrix, out := 0, node.row(i, j)
			if ids := node.sources[chosenExperts]; ids == nil {
				matrix = j * count / node.size[2]
			} else if matrix = int(*(*int32)(unsafe.Add(ids.data, i*ids.stride[0]+j*ids.stride[1]))); matrix < 0 || matrix >= count {
				clear(out) // The expert is left out, computed on a GPU, or chosen by a broken router.
				continue
			}
			x := pad(&p.inputs, in.row(i%in.size[1], j), in.size[0], blocks*k.Weights)
			p.rows[matrix] = append(p.rows[matrix], matmul.Row{In: x, Out: out})
		}
	}
	for i, rows := range p.rows[:count] {
		if len(rows) > 0 {
			data := unsafe.Slice((*byte)(unsafe.Add(weights.data, i*weights.stride[2])), weights.size[1]*weights.stride[1])
			data = pad(&p.weights, data, weights.stride[1], blocks*k.Bytes)
			p.matrices[i] = matmul.Matrix{Kernels: k, Columns: weights.size[1], Depth: blocks * k.Weights, Data: data}
			p.list, p.rows[i] = append(p.list, matmul.Product{Weights: &p.matrices[i], Rows: rows}), rows[:0]
		}
	}
	p.driver.Multiply(p.list...)
}

func (t *tensor) row(i, j int) []float32 {
	return unsafe.Slice((*float32)(unsafe.Add(t.data, i*t.stride[1]+j*t.stride[2])), t.size[0])
}
