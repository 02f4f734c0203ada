package cpu

import (
	"context"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

const (
	// batch is the most tokens in a step. At this size, decoding the weights is a small part of a matrix product.
	batch = 256
	// mixedBatch caps a step that mixes prefill with decode. Prefill still runs at about 90% of full speed.
	mixedBatch = 32
)

// Config says how to run a model.
type Config struct {
	Kernels *kernel.Set
	Threads *native.Threads
	// KVBits is the size of an element of the KV cache: 16, 8 or 4.
	KVBits int
	// These are the fields of [kv.Size].
	Sequences, KVTokens, Window int
}

// Model is a loaded model with its KV cache.
type Model struct {
	*pass
	*kv.Cache
	config  Config
	logits  []float32
	rows    []sched.Row
	drafter draft.Head
}

var _ interface {
	sched.Model
	sched.Metered
	kvcache.Snapshotter
	kvcache.Checkpointer
	kvcache.Windowed
} = (*Model)(nil)

// Checkpoint is the [Source] of a whole model.
type Checkpoint interface {
	Source
	// HasHead is false if the output head is tied to the embedding.
	HasHead() bool
}

// Load reads a model into memory.
func Load(ctx context.Context, description *model.Model, stored Checkpoint, config Config) (*Model, error) {
	m := &Model{pass: newPass(description, config.Kernels, team.New(config.Threads.Most())), config: config}
	linears := slices.Concat(description.Linears(), description.Embeddings(), description.MTP.Linears())
	if stored.HasHead() {
		linears = append(linears, description.Head)
	}
	if err := m.load(ctx, stored, linears); err != nil {
		return nil, err
	}
	if !stored.HasHead() {
		m.weights.matrices[m.Head.Name] = m.matrix(m.Embedding)
	}
	return m, nil
}

// load reads the weights and allocates the cache. It closes the model on failure.
func (m *Model) load(ctx context.Context, stored Source, linears []model.Linear) error {
	err := m.weights.load(ctx, m.Model, linears, stored, m.set)
	if err == nil {
		m.prepareDeltaNets()
		m.cache, err = newCache(m.Model, m.config)
		m.Cache = m.cache.Cache
	}
	if err == nil && m.MTP != nil {
		err = m.addMTP(stored)
	}
	if err != nil {
		m.Close()
	}
	return err
}

// Close frees the threads and the memory.
func (m *Model) Close() {
	m.team.Close()
	m.weights.memory.free()
	if m.cache != nil {
		m.cache.arena.free()
	}
}

// Limits implements [sched.Model].
func (m *Model) Limits() sched.Limits {
	limits := m.Cache.Limits()
	limits.MixedBatch = mixedBatch
	return limits
}

// Meter sets the memory bandwidth from which steps' read times are estimated, and returns it. A speed of 0 is unknown.
func (m *Model) Meter(speed int64) sdk.Opt[int64] {
	return m.SetMeter(func(l model.Linear) int64 { return m.matrix(l).Bytes() }, func(int, bool) int64 { return speed })
}

// Step implements [sched.Model].
func (m *Model) Step(spans []sched.Span) ([]sched.Row, error) {
	if err := m.cache.extend(spans); err != nil {
		return nil, err
	}
	m.team.Use(m.config.Threads.Adapt())
	defer m.config.Threads.StepEnded()
	m.begin(spans)
	m.embed(spans)
	for i := range m.Layers {
		m.layer(i)
	}
	if m.MTP != nil {
		if err := m.AddHidden(spans, m.hidden, m.Hidden); err != nil {
			return nil, err
		}
		m.dropUnwanted(len(m.Layers), nil, 0)
	}
	m.logits, m.rows = resize(m.logits, len(m.tokens)*m.Vocab), m.rows[:0]
	m.head(m.logits)
	for i := range m.tokens {
		m.rows = append(m.rows, sched.Row{Logits: row(m.logits, i, m.Vocab)})
	}
	return m.rows, nil
}

// resize returns n elements, in the same memory if they fit.
func resize[T any](buffer []T, n int) []T {
	if cap(buffer) < n {
		return make([]T, n)
	}
	return buffer[:n]
}

func row(rows []float32, i, width int) []float32 { return rows[i*width:][:width] }
