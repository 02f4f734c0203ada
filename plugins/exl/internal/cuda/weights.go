package cuda

import (
	"cmp"
	"context"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/internal/model"
)

// weights holds a card's tensors by their names in the model's description. A matrix is stored as a product without rows.
type weights struct {
	matrices map[string]product
	vectors  map[string]driver.Pointer
	// scales has the vectors of one number, which are passed by value.
	scales map[string]float32
	// experts has a device array of expert matrices for each layer whose experts are on this card.
	experts map[int]driver.Pointer
}

func (c *card) loadWeights(ctx context.Context, s *Inventory, onCPU []int) error {
	c.weights = weights{map[string]product{}, map[string]driver.Pointer{}, map[string]float32{}, map[int]driver.Pointer{}}
	vectors := []model.Vector{c.FinalNorm}
	if c.PerLayer != nil {
		vectors = append(vectors, c.PerLayer.Norm)
	}
	for i := c.First; i < c.End; i++ {
		vectors = append(vectors, c.Layers[i].Vectors()...)
		if err := c.loadMatrices(ctx, s, s.dense(Stage{First: i, End: i + 1})); err != nil {
			return err
		}
		if c.Layers[i].MoE != nil && !slices.Contains(onCPU, i) {
			if err := c.loadExperts(ctx, s, i); err != nil {
				return err
			}
		}
	}
	if c.endWithMTP(c.Model) > c.End {
		if vectors = append(vectors, c.MTP.Vectors()...); c.MTP.Layer.MoE != nil {
			if err := c.loadExperts(ctx, s, c.End); err != nil {
				return err
			}
		}
	}
	for _, v := range vectors {
		values, err := s.stored.Vector(v)
		if err != nil {
			return err
		}
		c.scales[v.Name] = values[0]
		if err := c.device.Do(func() { c.vectors[v.Name] = driver.Upload(c.device, padded(values)) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *card) loadExperts(ctx context.Context, s *Inventory, layer int) error {
	linears := expertLinears(c.Layer(layer).MoE)
	if err := c.loadMatrices(ctx, s, linears); err != nil {
		return err
	}
	return c.device.Do(func() { c.experts[layer] = driver.Upload(c.device, c.find(linears...)) })
}

// loadMatrices uploads matrices into a single allocation, since the driver would round each separate one up to 2 MB.
func (c *card) loadMatrices(ctx context.Context, s *Inventory, linears []model.Linear) error {
	var next driver.Pointer
	if err := c.device.Do(func() { next = c.device.Allocate(s.bytes(linears)) }); err != nil {
		return err
	}
	// Every size is a multiple of 512 bytes.
	take := func(bytes int) (at driver.Pointer) {
		if bytes > 0 {
			at, next = next, next.Plus(bytes)
		}
		return at
	}
	for _, linear := range linears {
		matrix, err := s.matrix(linear)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		if c.matrices[linear.Name], err = upload(c.device, matrix, take); err != nil {
			return err
		}
	}
	return nil
}

// find looks up matrices. It gives an empty product for one that the layer lacks.
func (w *weights) find(linears ...model.Linear) (matrices []product) {
	for _, linear := range linears {
		matrices = append(matrices, w.matrices[linear.Name])
	}
	return matrices
}

func upload(device *driver.Device, m checkpoint.Matrix, allocate func(bytes int) driver.Pointer) (product, error) {
	f := formatOf(m)
	p := f.shape
	host, err := pack(m)
	if err != nil {
		return p, err
	}
	err = device.Do(func() {
		p.weights, p.u, p.v, p.bias = allocate(f.arrays[0]), allocate(f.arrays[1]), allocate(f.arrays[2]), allocate(f.arrays[3])
		driver.Put(device, p.weights, host.words)
		driver.Put(device, p.u, host.u)
		driver.Put(device, p.v, host.v)
		driver.Put(device, p.bias, host.bias)
	})
	return p, err
}
