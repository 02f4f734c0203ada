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

// probe has ggml build nodes, and checks that their fields are where the hook expects them. Only then does it hook a
// node of each kind, and compare the result with ggml's own. It also records the operations' enum values.
func probe() error {
	w := newWorkspace()
	defer w.free()
	if err := w.checkTensor(); err != nil {
		return err
	}
	if err := w.checkNodes(); err != nil {
		return err
	}
	hasCellLists = ggml.listedAttention != nil
	return cmp.Or(w.checkWrite(), w.compareAttention(), w.compareProducts(), w.compareDelta(), w.compareConvState())
}

func (w *workspace) checkTensor() error {
	t := ggml.newTensor(w.context, llama.GGMLTypeF16, 2, 3, 5, 7)
	buffer := w.allocate(t, ggml.bufferType(w.device))
	part := ggml.view(w.context, t, 2, 4)
	if ggml.tensorOverhead() < unsafe.Sizeof(*t) ||
		t.kind != llama.GGMLTypeF16 || t.size != [4]int{2, 3, 5, 7} || t.stride != [4]int{2, 4, 12, 60} ||
		t.buffer != buffer || t.data != ggml.bufferBase(buffer) || part.viewOf != t {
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
		attention.sources != [10]*tensor{queries: q, keys: k, values: v, attentionMask: mask, sinks: sink} ||
		product.sources != [10]*tensor{k, q} {
		return errors.New("the sources or parameters of an operation are laid out differently")
	}
	custom := ggml.custom(w.context, llama.GGMLTypeF32, 1, 1, 1, 1, 0, 0, computeC, -1, uintptr(unsafe.Pointer(w.hook)))
	opAttention, opProduct, opCustom = attention.op, product.op, custom.op
	product.makeCustom(w.hook)
	product.custom().original = operation{}
	if *product.custom() != *custom.custom() || ggml.describe(product) != ggml.describe(custom) {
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

func (w *workspace) compare(name string, claim func(*tensor) bool, node *tensor) error {
	if node.data == nil {
		w.allocate(node, ggml.bufferType(w.device))
	}
	want := w.run(node)
	if !claim(node) {
		return fmt.Errorf("%s has a form that the hook does not know", name)
	}
	// Both round to 8 or 16 bits, in ways of their own.
	tolerance := 0.02 * float64(slices.Max(want))
	if !slices.EqualFunc(want, w.run(node), func(a, b float32) bool { return math.Abs(float64(a-b)) < tolerance }) {
		return fmt.Errorf("%s gives another result than ggml's", name)
	}
	return nil
}
