// Package cuda runs a model's description on an NVIDIA GPU, as a [sched.Model]. The kernels are in kernels/,
// and emulator/ runs them on a CPU for the tests.
package cuda

//go:generate kernels/build.sh

import (
	"cmp"
	"context"
	_ "embed"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

//go:embed kernels/kernels.ptx
var ptx string

const (
	batch, mixedBatch = 512, 256
	mostGraphs        = 64
	// Spare is the memory to leave for the graphs, and for the driver.
	Spare = 256 << 20
)

// Open loads the kernels onto a device. Closing it frees the models on it.
func Open(ordinal int) (*driver.Device, error) { return driver.Open(ordinal, ptx) }

// Model is a loaded model with its KV cache.
type Model struct {
	*model.Model
	*weights
	workspace
	*head

	limits sched.Limits
	table  *kv.Table
	cache  driver.Pointer
	plan   plan
	graphs map[shape]driver.Graph
}

var _ interface {
	sched.Model
	native.VRAMReporter
} = (*Model)(nil)

// Supports refuses a model that the kernels cannot run.
func Supports(m *model.Model) error {
	if !slices.Contains([]string{"llama", "mistral", "qwen2", "qwen3", "gemma3_text"}, m.Family) || m.LogitCap != 0 || heads(m).HeadSize > 256 {
		return sdk.Errorf(sdk.Unsupported, "exl runs %s, and any mixture of experts (MoE), only on the cpu", m.Family)
	}
	if size := heads(m).HeadSize; size%4 != 0 {
		return sdk.Errorf(sdk.Unsupported, "head_dim is %d, and on a GPU exl needs a multiple of 4", size)
	}
	return nil
}

// heads has the sizes of every layer's heads.
func heads(m *model.Model) *model.Attention { return m.Layers[0].Attention }

// Load puts a model on the device, and checks it against a CPU with that config. It has no cache until [Model.Reserve].
func Load(ctx context.Context, device *driver.Device, description *model.Model, stored *checkpoint.Weights, oracle cpu.Config) (*Model, error) {
	if err := Supports(description); err != nil {
		return nil, err
	}
	w, err := loadWeights(ctx, device, description, stored)
	if err != nil {
		return nil, err
	}
	m := &Model{Model: description, weights: w}
	if err := device.Do(func() { m.workspace, m.head = newWorkspace(device, description, w), newHead(device, description.Vocab) }); err != nil {
		return nil, err
	}
	return m, m.check(ctx, stored, oracle)
}

func pageBytes(m *model.Model) int { return len(m.Layers) * layerBytes(m) }

// KVBytesPerToken is what a token takes in the cache.
func KVBytesPerToken(m *model.Model) int64 { return int64(pageBytes(m) / pageTokens) }

// Reserve allocates the KV cache.
func (m *Model) Reserve(sequences, tokens int) error {
	pages, size := parts(tokens, pageTokens), pageBytes(m.Model)
	m.limits = sched.Limits{Sequences: sequences, Capacity: pages * pageTokens, Batch: batch, MixedBatch: mixedBatch, Align: fusedRows, Rewinds: true}
	m.graphs = map[shape]driver.Graph{}
	m.table = kv.New(sequences, pages, pageTokens, func(dst, src int) {
		m.device.Copy(m.cache.Plus(dst*size), m.cache.Plus(src*size), size)
	})
	// Attention reads whole pages and padded heads, so what was never stored must be finite.
	return m.device.Do(func() { m.cache, m.plan = m.device.Zeros(pages*size), newPlan(m.device, m.Model, sequences, pages) })
}

// Close frees what Reserve and the steps took. The rest goes with the device.
func (m *Model) Close() {
	_ = m.device.Do(func() {
		m.forgetGraphs()
		m.device.Free(m.cache)
		m.device.Free(m.plan.at)
	})
}

func (m *Model) forgetGraphs() {
	for _, graph := range m.graphs {
		m.device.Destroy(graph)
	}
	clear(m.graphs)
}

// VRAM implements [native.VRAMReporter].
func (m *Model) VRAM() (free, total int64) {
	free, total, _ = m.device.Memory()
	return free, total
}

// Limits implements [sched.Model].
func (m *Model) Limits() sched.Limits { return m.limits }

// Free implements [sched.Model].
func (m *Model) Free() int { return m.table.Free() }

// Fork implements [sched.Model].
func (m *Model) Fork(dst, src sched.Seq, n int) int { return m.table.Fork(dst, src, n) }

// Truncate implements [sched.Model].
func (m *Model) Truncate(s sched.Seq, n int) int { return m.table.Truncate(s, n) }

// Step implements [sched.Model]. It returns when the device has done the work.
func (m *Model) Step(spans []sched.Span) ([]sched.Row, error) {
	s, rows := shapeOf(m.Model, spans)
	var full error
	err := m.device.Do(func() {
		if full = m.table.Extend(spans); full != nil {
			return
		}
		m.plan.send(m.device, m.Model, s, spans, m.table)
		// The shapes of steps that only decode come back again and again.
		if rows == s.tokens && rows <= mostFused {
			m.device.Replay(m.graph(s))
		} else {
			m.forward(s)
		}
		m.queueRows(s, rows)
	})
	if err = cmp.Or(err, full); err != nil {
		return nil, err
	}
	return m.readRows(), nil
}

func (m *Model) graph(s shape) driver.Graph {
	graph, ok := m.graphs[s]
	if !ok {
		if len(m.graphs) == mostGraphs {
			m.forgetGraphs()
		}
		if graph = m.device.Capture(func() { m.forward(s) }); graph != 0 {
			m.graphs[s] = graph
		} else {
			// If the others have taken the memory, this shape would fail for as long as they stay.
			m.forgetGraphs()
		}
	}
	return graph
}
