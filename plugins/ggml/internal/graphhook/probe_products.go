package graphhook

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"
)

func (w *workspace) compareProducts() error {
	const depth, columns, rows, experts, chosen = 256, 16, 5, 3, 2
	single := noise()
	values := make([]float32, depth*columns*experts)
	for i := range values {
		values[i] = single(i)
	}
	matrices := func(kind llama.GGMLType, count int) *tensor {
		t := ggml.newTensor(w.context, kind, depth, columns, count, 1)
		w.allocate(t, ggml.bufferType(w.device))
		ggml.quantize(kind, &values[0], t.data, 0, columns*count, depth, nil)
		return t
	}
	floats := func(rows, count int) *tensor {
		return input(w, llama.GGMLTypeF32, [4]int{depth, rows, count, 1}, single)
	}
	ids := input(w, llama.GGMLTypeI32, [4]int{chosen, rows, 1, 1}, func(i int) int32 { return int32(i % experts) })
	weights, in := matrices(llama.GGMLTypeQ8_0, experts), floats(1, rows)
	mixture := ggml.experts(w.context, weights, in, ids)
	if opExperts = mixture.op; mixture.sources != [10]*tensor{productWeights: weights, productInputs: in, chosenExperts: ids} {
		return errors.New("the sources of a product with experts are laid out differently")
	}
	err := cmp.Or(
		w.compare("a product with experts", w.hook.claimProduct, mixture),
		w.compare("a product for each head", w.hook.claimProduct, ggml.product(w.context, weights, floats(rows, 2*experts))),
	)
	in = floats(rows, 1)
	for _, kind := range slices.Sorted(maps.Keys(kernels)) {
		err = cmp.Or(err, w.compare("a product in "+kernels[kind].Name, w.hook.claimProduct, ggml.product(w.context, matrices(kind, 1), in)))
	}
	return err
}
