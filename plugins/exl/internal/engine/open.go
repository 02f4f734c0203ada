package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// source is a model whose files have all been checked, and whose weights are not yet read.
type source struct {
	*checkpoint.Checkpoint
	weights *checkpoint.Weights
	vocab   *sched.Vocab
	marks   sdk.Vocab
}

func openSource(from sdk.Source) (s source, err error) {
	if s.Checkpoint, err = openCheckpoint(from); err != nil {
		return s, err
	}
	if s.weights, err = s.Weights(); err != nil {
		return s, err
	}
	if s.vocab, s.marks, err = tokenizer.Load(s.Folder, s.Model.Vocab); err != nil {
		s.weights.Close()
	}
	return s, err
}

func open(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	config, err := configure(r.Model)
	if err != nil {
		return nil, err
	}
	target, err := openSource(r.Model.Source)
	if err != nil {
		return nil, err
	}
	defer target.weights.Close()
	sources := []source{target}
	if r.Model.Draft.Source.Path != "" {
		draft, err := openSource(r.Model.Draft.Source)
		if err != nil {
			return nil, fmt.Errorf("the draft model: %w", err)
		}
		defer draft.weights.Close()
		if err := target.vocab.CheckDraft(draft.vocab); err != nil {
			return nil, fmt.Errorf("the draft model %s: %w", draft.Dir, err)
		}
		sources = append(sources, draft)
	}
	sizes, err := fit(r.Model, sources, config.KVBits)
	if err != nil {
		return nil, err
	}
	config.Sequences, config.KVTokens = sizes.Sequences(false), sizes.KVTokens
	models, free, err := load(ctx, sources, config)
	if err != nil {
		return nil, err
	}
	scheduling := sched.Config{Context: sizes.Context, Parallel: sizes.Parallel, Sampling: target.Sampling, NGram: r.Model.Draft.NGram}
	if len(models) > 1 {
		scheduling.DraftModel, scheduling.DraftVocab = models[1], sources[1].vocab
	}
	info := describe(r.Model, target.Checkpoint, sizes)
	info.Device, info.Vocab = fmt.Sprintf("CPU (%s)", config.Kernels.Label), target.marks
	return native.NewBackend(info, models[0], target.vocab, scheduling, free), nil
}

// configure reads the options, and sets up the Go runtime to suit them.
func configure(spec sdk.ModelSpec) (cpu.Config, error) {
	var o options
	if err := spec.Options.Decode(&o); err != nil {
		return cpu.Config{}, err
	}
	if i := slices.IndexFunc(spec.Devices, func(name string) bool { return name != "cpu" }); i >= 0 {
		return cpu.Config{}, sdk.Errorf(sdk.Invalid, "there is no device %q; exl runs on the cpu", spec.Devices[i])
	}
	set, err := kernel.Choose(o.Kernels)
	if err != nil {
		return cpu.Config{}, err
	}
	if set == kernel.Portable {
		hclog.Default().Warn("the plain Go kernels are slow: exl is fast only on a processor with AVX2")
	}
	config := cpu.Config{Kernels: set, Threads: native.NewThreads(o.Threads, native.Cores()), KVBits: o.kvBits()}
	// The threads that compute never yield, and tokens must go out meanwhile.
	runtime.GOMAXPROCS(config.Threads.Most() + 2)
	// The heap is mostly buffers that last, so the default would let garbage grow as large as they are.
	debug.SetGCPercent(20)
	return config, nil
}

func fit(spec sdk.ModelSpec, sources []source, kvBits int) (native.Sizes, error) {
	var weights, perToken int64
	for _, s := range sources {
		weights, perToken = weights+s.weights.Bytes(), perToken+cpu.KVBytesPerToken(s.Model, kvBits)
	}
	free, trained := native.FreeRAM(), sources[0].Model.TrainedContext
	if weights > free {
		return native.Sizes{}, sdk.Errorf(sdk.Invalid, "%s: the weights need %d MB of memory, and %d MB are free", sources[0].Dir, weights>>20, free>>20)
	}
	wanted := native.WantedSizes(spec, trained)
	// By default every request has room for its whole context, which takes whole pages.
	pages := (wanted.Context + kernel.PageTokens - 1) / kernel.PageTokens
	wanted.KVTokens = cmp.Or(spec.KVTokens, wanted.Parallel*pages*kernel.PageTokens)
	sizes, err := wanted.Fit(spec, perToken, free-weights)
	if err == nil && sizes.Context > trained {
		hclog.Default().Warn("context is longer than the model was trained for", "context", sizes.Context, "trained", trained)
	}
	return sizes, err
}

func load(ctx context.Context, sources []source, config cpu.Config) (models []*cpu.Model, free func(), err error) {
	// Reading the tokenizer and the weights leaves much garbage.
	defer debug.FreeOSMemory()
	free = func() {
		for _, m := range models {
			m.Close()
		}
	}
	for _, s := range sources {
		m, err := cpu.Load(ctx, s.Model, s.weights, config)
		if err != nil {
			free()
			return nil, nil, err
		}
		models = append(models, m)
		hclog.Default().Info("loaded", "file", s.Dir, "kv_tokens", m.Limits().Capacity)
	}
	return models, free, nil
}
