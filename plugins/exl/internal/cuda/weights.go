package cuda

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

// weights holds a model's tensors under the names that its description gives them. A matrix is a product of no rows.
type weights struct {
	matrices map[string]product
	norms    map[string]driver.Pointer
}

// headOf is the matrix that gives the logits.
func headOf(m *model.Model, stored *checkpoint.Weights) model.Linear {
	if stored.HasHead() {
		return m.Head
	}
	return m.Embedding
}

func loadWeights(ctx context.Context, device *driver.Device, m *model.Model, stored *checkpoint.Weights) (*weights, error) {
	matrices, needed := map[string]checkpoint.Matrix{}, int64(0)
	linears := append(m.Linears(), m.Embedding)
	if stored.HasHead() {
		linears = append(linears, m.Head)
	}
	for _, linear := range linears {
		matrix, err := stored.Matrix(linear)
		if err != nil {
			return nil, err
		}
		matrices[linear.Name], needed = matrix, needed+4*int64(packedWords(matrix))
	}
	free, _, err := device.Memory()
	if err != nil {
		return nil, err
	} else if needed > free {
		return nil, fmt.Errorf("%s: %w", device.Name, sdk.Errorf(sdk.Invalid, "out of memory: the weights need %d MB, and %d MB are free", needed>>20, free>>20))
	}

	w := &weights{matrices: map[string]product{}, norms: map[string]driver.Pointer{}}
	for _, linear := range linears {
		if w.matrices[linear.Name], err = upload(device, matrices[linear.Name]); cmp.Or(err, ctx.Err()) != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
	}
	w.matrices[m.Head.Name] = w.matrices[headOf(m, stored).Name]
	for _, n := range m.Vectors() {
		norm, err := stored.Vector(n)
		if err != nil {
			return nil, err
		}
		if err := device.Do(func() { w.norms[n.Name] = driver.Upload(device, padded(norm)) }); err != nil {
			return nil, err
		}
	}
	return w, nil
}

func upload(device *driver.Device, m checkpoint.Matrix) (product, error) {
	p := product{inputs: int32(exl3.Pad(m.In)), outputs: int32(exl3.Pad(m.Out)), rate: int32(rateOf(m))}
	if m.Quantized != nil {
		p.codebook = int32(m.Quantized.Codebook)
	}
	host, err := pack(m)
	if err != nil {
		return p, err
	}
	err = device.Do(func() {
		p.weights = driver.Upload(device, host.words)
		p.u, p.v, p.bias = driver.Upload(device, host.u), driver.Upload(device, host.v), driver.Upload(device, host.bias)
	})
	return p, err
}
