package engine

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Load implements [native.Prepared].
func (p *prepared) Load(ctx context.Context, r sdk.OpenRequest) (_ sdk.Backend, err error) {
	var l loaded
	if len(p.gpus) > 0 {
		l, err = loadOnGPUs(ctx, p.gpus, r, p.sources, p.config)
	} else {
		l, err = loadOnCPU(ctx, r, p.sources, p.config)
	}
	if err != nil {
		return nil, err
	}
	for _, s := range p.sources {
		s.Model.SetContext(l.sizes.Context)
	}
	target := p.sources[0]
	l.sizes.WarnIfUntrained(target.Model.TrainedContext)
	logMTP(target)
	scheduling := sched.Config{Context: l.sizes.Context, Parallel: l.sizes.Parallel, Sampling: target.Sampling, NGram: !r.Model.Draft.NoNGram}
	scheduling.Store, scheduling.Threads = native.Store(r.Model.Cache, p.identity), p.config.Threads.Current
	if scheduling.Head = l.models[0].Drafter(); len(l.models) > 1 {
		scheduling.DraftModel, scheduling.DraftVocab = l.models[1], p.sources[1].vocab
	}
	info := describe(r.Model, target.Checkpoint, l.sizes)
	info.Device, info.Vocab, info.RAM, info.VRAM, info.Bandwidth = l.device, target.vocabInfo, l.ram, l.vram, l.bandwidth
	return native.NewBackend(info, l.models[0], target.vocab, scheduling, l.free), nil
}

// loaded is the result of a load on either kind of device. models has the model, and then its draft model if any.
type loaded struct {
	models               []runnable
	free                 func()
	sizes                native.Sizes
	device               string
	ram, vram, bandwidth sdk.Opt[int64]
}

// runnable is a model on either kind of device.
type runnable interface {
	sched.Model
	Drafter() draft.Head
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

// cacheBytes returns a function that gives the memory of these KV caches for any sizes.
func cacheBytes(needs ...kv.Needs) func(native.Sizes) int64 {
	return func(sizes native.Sizes) int64 { return kv.Bytes(kv.Plans(sizes, needs...)) }
}

// fit sizes the KV cache for the memory that is left after the weights. Each running request may need its own sliding
// window or recurrent state. So unless the config sets parallel, fit lowers it where the model would otherwise not
// load, or where that doubles the context.
func fit(spec sdk.ModelSpec, target source, bytes func(native.Sizes) int64, free int64) (native.Sizes, error) {
	wanted := native.WantedSizes(spec, target.Model.TrainedContext)
	sizes, err := fitPool(spec, wanted, bytes, free)
	for spec.Parallel == 0 && wanted.Parallel > 1 {
		wanted.Parallel /= 2
		if fewer, fewerErr := fitPool(spec, wanted, bytes, free); err != nil || fewerErr == nil && fewer.Context >= 2*sizes.Context {
			sizes, err = fewer, fewerErr
		}
	}
	return sizes, err
}

func fitPool(spec sdk.ModelSpec, wanted native.Sizes, bytes func(native.Sizes) int64, free int64) (native.Sizes, error) {
	// By default every request has room for its whole context, which takes whole pages.
	pages := (wanted.Context + cpu.PageTokens - 1) / cpu.PageTokens
	wanted.KVTokens = native.KVTokens(spec, wanted.Parallel*pages*cpu.PageTokens)
	return wanted.Fit(spec, func(tokens int) int64 {
		return bytes(native.Sizes{Context: min(wanted.Context, tokens), Parallel: wanted.Parallel, KVTokens: tokens})
	}, free)
}
