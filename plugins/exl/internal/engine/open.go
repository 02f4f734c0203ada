package engine

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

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
	gpu, err := chooseGPU(r.Model.Devices)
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
	var files []string
	for _, name := range target.Files() {
		files = append(files, target.Path(name))
	}
	store := native.Store(r.Model.Cache, files)
	var l loaded
	if ordinal, ok := gpu.Get(); ok {
		l, err = loadOnGPU(ctx, ordinal, r.Model, sources, config)
	} else {
		l, err = loadOnCPU(ctx, r.Model, sources, config)
	}
	if err != nil {
		return nil, err
	}
	scheduling := sched.Config{Context: l.sizes.Context, Parallel: l.sizes.Parallel, Sampling: target.Sampling, NGram: r.Model.Draft.NGram}
	scheduling.Store = store
	if len(l.models) > 1 {
		scheduling.DraftModel, scheduling.DraftVocab = l.models[1], sources[1].vocab
	}
	info := describe(r.Model, target.Checkpoint, l.sizes)
	info.Device, info.Vocab, info.RAM, info.VRAM = l.device, target.marks, l.ram, l.vram
	return native.NewBackend(info, l.models[0], target.vocab, scheduling, l.free), nil
}

// loaded is the model, and then its draft model if it has one.
type loaded struct {
	models    []sched.Model
	free      func()
	sizes     native.Sizes
	device    string
	ram, vram sdk.Opt[int64]
}

// configure reads the options, and sets up the Go runtime to suit them.
func configure(spec sdk.ModelSpec) (cpu.Config, error) {
	var o options
	if err := spec.Options.Decode(&o); err != nil {
		return cpu.Config{}, err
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

// fit takes the memory that is free beside the weights.
func fit(spec sdk.ModelSpec, target source, perToken, free int64) (native.Sizes, error) {
	trained := target.Model.TrainedContext
	wanted := native.WantedSizes(spec, trained)
	// By default every request has room for its whole context, which takes whole pages.
	pages := (wanted.Context + kernel.PageTokens - 1) / kernel.PageTokens
	wanted.KVTokens = native.KVTokens(spec, wanted.Parallel*pages*kernel.PageTokens)
	sizes, err := wanted.Fit(spec, perToken, free)
	if err == nil {
		sizes.WarnIfUntrained(trained)
	}
	return sizes, err
}
