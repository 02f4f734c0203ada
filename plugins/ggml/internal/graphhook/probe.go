package graphhook

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/x448/float16"
)

// probe has ggml build nodes, and looks whether all lies where the hook expects it. Only then does it hook a node of
// each kind, and compare the result with ggml's own. It also learns the numbers of the operations.
func probe() error {
	w := newWorkspace()
	defer w.free()
	if err := w.checkTensor(); err != nil {
		return err
	}
	if err := w.checkNodes(); err != nil {
		return err
	}
	knowsLists = ggml.listedAttention != nil
	return cmp.Or(w.compareAttention(), w.compareProducts())
}

func (w *workspace) checkTensor() error {
	t := ggml.newTensor(w.context, llama.GGMLTypeF16, 2, 3, 5, 7)
	buffer := w.allocate(t, ggml.bufferType(w.device))
	part := ggml.view(w.context, t, 2, 4)
	if ggml.tensorOverhead() < unsafe.Sizeof(*t) ||
		t.kind != llama.GGMLTypeF16 || t.size != [4]int{2, 3, 5, 7} || t.stride != [4]int{2, 4, 12, 60} ||
		t.buffer != buffer || t.data != ggml.bufferBase(buffer) || part.viewOf != uintptr(unsafe.Pointer(t)) {
		return errors.New("ggml_tensor is laid out differently")
	}
	return nil
}

func (w *workspace) checkNodes() error {
	square := func(kind llama.GGMLType) *tensor { return ggml.newTensor(w.context, kind, 16, 16, 1, 1) }
	q, k, v, mask := square(llama.GGMLTypeF32), square(llama.GGMLTypeF16), square(llama.GGMLTypeF16), square(llama.GGMLTypeF16)
	sink := ggml.newTensor(w.context, llama.GGMLTypeF32, 1, 1, 1, 1)
	attention, product := ggml.attention(w.context, q, k, v, mask, 2, 3, 5), ggml.product(w.context, k, q)
	ggml.addSinks(attention, sink)
	if attention.params != [16]uint32{math.Float32bits(2), math.Float32bits(3), math.Float32bits(5)} ||
		attention.sources != [10]*tensor{queries: q, keys: k, values: v, visibility: mask, sinks: sink} ||
		product.sources != [10]*tensor{k, q} {
		return errors.New("the sources or parameters of an operation are laid out differently")
	}
	const word = 7
	custom := ggml.custom(w.context, llama.GGMLTypeF32, 1, 1, 1, 1, 0, 0, attendC, -1, word)
	opAttention, opProduct, opCustom = attention.op, product.op, custom.op
	product.become(attendC, word)
	product.params[3] = custom.params[3] // Padding.
	if product.params != custom.params || ggml.describe(product) != ggml.describe(custom) {
		return errors.New("a custom operation is laid out differently")
	}
	return nil
}

func half(x float32) uint16 { return float16.Fromfloat32(x).Bits() }

// noise gives the same numbers in every process.
func noise() func(int) float32 {
	random := rand.New(rand.NewPCG(1, 2))
	return func(int) float32 { return 2*random.Float32() - 1 }
}

func (w *workspace) compareAttention() error {
	const width, heads, kvHeads, rows, cells, listed = 32, 4, 2, 3, 32, 16
	single := noise()
	// As in libllama, a row's heads lie together.
	byHead := func(t *tensor) *tensor { return ggml.permute(w.context, t, 0, 2, 1, 3) }
	q := func(slices int) *tensor {
		return byHead(input(w, llama.GGMLTypeF32, [4]int{width, heads, rows, slices}, single))
	}
	cache := func() *tensor {
		return byHead(input(w, llama.GGMLTypeF16, [4]int{width, kvHeads, cells, 1}, func(i int) uint16 { return half(single(i)) }))
	}
	mask := func(entries, slices int) *tensor {
		return input(w, llama.GGMLTypeF16, [4]int{entries, rows, 1, slices}, func(i int) uint16 {
			return half([]float32{0, 0, 0, float32(math.Inf(-1)), 0}[i%5])
		})
	}
	err := w.compare("attention", claimAttention, ggml.attention(w.context, q(1), cache(), cache(), mask(cells, 1), 0.5, 0, 0))
	if err != nil || !knowsLists {
		return err
	}
	lists := input(w, llama.GGMLTypeI32, [4]int{listed, 2, 1, 1}, func(i int) int32 { return int32(i * 7 % cells) })
	return w.compare("attention over lists of cells", claimAttention,
		ggml.listedAttention(w.context, q(2), cache(), cache(), mask(listed, 2), lists, 0.5, 0, 0))
}

func (w *workspace) compareProducts() error {
	const depth, rows = 64, 5
	single := noise()
	for _, weights := range []struct {
		kind       llama.GGMLType
		bufferType uintptr
		blockWords int
	}{{llama.GGMLTypeQ8_0, ggml.bufferType(w.device), 17}, {llama.GGMLTypeQ4_0, w.repacking(), 9}} {
		// How weights are repacked may depend on what divides their number.
		for _, columns := range []int{8, 64} {
			if weights.bufferType == 0 {
				continue
			}
			matrix := ggml.newTensor(w.context, weights.kind, depth, columns, 1, 1)
			w.allocate(matrix, weights.bufferType)
			node := ggml.product(w.context, matrix, input(w, llama.GGMLTypeF32, [4]int{depth, rows, 1, 1}, single))
			if !ggml.supports(w.device, node) { // Nor will libllama put such weights there.
				continue
			}
			fill(matrix, func(i int) uint16 {
				if i%weights.blockWords == 0 { // A block begins with its scale.
					return half(single(i))
				}
				return uint16(math.Float32bits(single(i))>>4) | 0x0101 // No byte is −128, which Q8_0 never holds.
			})
			if err := w.compare("a product in "+llama.GGMLTypeName(weights.kind), claimProduct, node); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *workspace) compare(name string, claim func(*tensor), node *tensor) error {
	w.allocate(node, ggml.bufferType(w.device))
	want := w.run(node)
	if claim(node); node.op != opCustom {
		return fmt.Errorf("%s has a form that the hook does not know", name)
	}
	// Both round to 8 or 16 bits, in ways of their own.
	tolerance := 0.02 * float64(slices.Max(want))
	if !slices.EqualFunc(want, w.run(node), func(a, b float32) bool { return math.Abs(float64(a-b)) < tolerance }) {
		return fmt.Errorf("%s gives another result than ggml's", name)
	}
	return nil
}
