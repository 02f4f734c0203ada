package cpu

import (
	"context"
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Experts runs the routed experts of some layers on the CPU, for a model whose other parts are on a GPU.
type Experts struct{ model Model }

// LoadExperts loads the routed experts and the routers of the listed layers.
func LoadExperts(ctx context.Context, description *model.Model, layers []int, stored Source, config Config) (*Experts, error) {
	routed := *description
	routed.Layers, routed.PerLayer, routed.MTP = make([]model.Layer, len(description.Layers)), nil, nil
	for _, i := range layers {
		moe := *description.Layers[i].MoE
		moe.SharedGate, moe.AfterExpertNorm, moe.AfterSharedNorm = model.Linear{}, model.Vector{}, model.Vector{}
		routed.Layers[i] = model.Layer{FeedForwardNorm: description.Layers[i].FeedForwardNorm, MoE: &moe}
	}
	e := &Experts{Model{pass: newPass(&routed, config.Kernels, team.New(config.Threads.Most())), config: config}}
	if err := e.model.weights.load(ctx, &routed, routed.Linears(), stored, config.Kernels); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Close frees the threads and the memory.
func (e *Experts) Close() { e.model.Close() }

// Mix replaces each row of hidden with the weighted sum of the layer's chosen experts. Rows are width floats apart.
func (e *Experts) Mix(layer int, hidden []float32, width int) {
	m, l := &e.model, &e.model.Layers[layer]
	m.team.Use(m.config.Threads.Adapt())
	defer m.config.Threads.StepEnded()
	m.hidden, m.normed, m.update = resize(m.hidden, batch*m.Hidden), resize(m.normed, batch*m.Hidden), resize(m.update, batch*m.Hidden)
	for rows := range slices.Chunk(hidden, batch*width) {
		m.tokens = resize(m.tokens, len(rows)/width)
		for i := range m.tokens {
			copy(row(m.hidden, i, m.Hidden), row(rows, i, width))
		}
		m.norm(len(m.tokens), m.normed, m.hidden, m.vector(l.FeedForwardNorm))
		m.mixExperts(l)
		for i := range m.tokens {
			copy(row(rows, i, width), row(m.update, i, m.Hidden))
		}
	}
}
