package cpu

import (
	"context"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Layer is one layer of a model, run alone, for work that cannot hold the whole model in memory.
type Layer struct{ model Model }

// LoadLayer reads the layer of that index. The config's KVTokens is the longest sequence.
func LoadLayer(ctx context.Context, description *model.Model, index int, stored Source, config Config) (*Layer, error) {
	alone := *description
	alone.Layers, config.Sequences = slices.Clone(description.Layers[index:index+1]), 1
	if a := alone.Layers[0].Attention; a != nil {
		alone.Layers[0].Attention = new(*a)
		alone.Layers[0].Attention.CacheLayer = 0
	}
	l := &Layer{Model{pass: newPass(&alone, config.Kernels, team.New(config.Threads.Most())), config: config}}
	if err := l.model.load(ctx, stored, alone.Linears()); err != nil {
		return nil, err
	}
	return l, nil
}

// Close frees the threads and the memory.
func (l *Layer) Close() { l.model.Close() }

// Advance takes the hidden states of one sequence through the layer.
func (l *Layer) Advance(hidden []float32) error {
	return l.run(hidden, func(rows []float32) { copy(rows, l.model.hidden) })
}

// Observe shows the rows that a sequence brings to each matrix, by its name, and leaves the states as they are.
// Every expert gets every token.
func (l *Layer) Observe(hidden []float32, see func(name string, rows []float32)) error {
	names := map[*kernel.Matrix]string{}
	for name, matrix := range l.model.weights.matrices {
		names[matrix] = name
	}
	l.model.observe = func(matrix *kernel.Matrix, rows []float32) { see(names[matrix], rows) }
	defer func() { l.model.observe = nil }()
	return l.run(hidden, func([]float32) {})
}

func (l *Layer) run(hidden []float32, done func(rows []float32)) error {
	m, unknown := &l.model, make([]int32, batch)
	defer m.Truncate(0, 0)
	for rows := range slices.Chunk(hidden, batch*m.Hidden) {
		spans := []sched.Span{{Tokens: unknown[:len(rows)/m.Hidden], Rows: len(rows) / m.Hidden}}
		if err := m.cache.extend(spans); err != nil {
			return err
		}
		m.begin(spans)
		copy(m.hidden, rows)
		m.layer(0)
		done(rows)
	}
	return nil
}
