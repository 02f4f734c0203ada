package native

import (
	"context"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// Abilities returns the abilities that the scheduler gives an engine, for its [sdk.Plugin].
func Abilities() sdk.Abilities {
	return sdk.Abilities{
		FairShare:   true,
		Constraints: true, CallConstraints: true, TokenPrompts: true, Logprobs: true, LogitBias: true, IgnoreEOS: true, Draft: true,
		Tokenizer: true, Scorer: true, Stats: true, CacheLimiter: true,
	}
}

// Describe gives the limits and abilities of a model under the scheduler. The engine adds its files,
// template, vocabulary and device.
func Describe(spec sdk.ModelSpec, s Sizes) sdk.Info {
	info := sdk.Info{Context: s.Context, Parallel: s.Parallel, Abilities: Abilities()}
	info.Abilities.Draft = !spec.Draft.NoNGram || spec.Draft.Source.Path != ""
	return info
}

// WrapModel wraps each model before the scheduler gets it. Only tests set it.
var WrapModel func(sched.Model) sched.Model

// NewBackend starts a scheduler on the model. Closing the backend calls free once the scheduler has stopped.
func NewBackend(info sdk.Info, model sched.Model, vocab *vocab.Vocab, config sched.Config, free func()) sdk.Backend {
	config.Lost = Abort
	if WrapModel != nil {
		model = WrapModel(model)
	}
	b := &backend{Scheduler: sched.New(model, vocab, config), Vocab: vocab, info: info, free: free}
	b.gpu, _ = model.(VRAMReporter)
	b.stopAbort = context.AfterFunc(alive, func() { b.Abort(context.Cause(alive)) })
	return b
}

type backend struct {
	*sched.Scheduler
	*vocab.Vocab
	info      sdk.Info
	free      func()
	gpu       VRAMReporter
	stopAbort func() bool
}

var _ interface {
	sdk.Backend
	sdk.Tokenizer
	sdk.Scorer
	sdk.StatsReporter
	sdk.CacheLimiter
} = (*backend)(nil)

func (b *backend) Info() sdk.Info { return b.info }

func (b *backend) Stats(ctx context.Context) (sdk.Stats, error) {
	stats, err := b.Scheduler.Stats(ctx)
	// Read this before and after, so that a snapshot allocated or freed meanwhile does not count as the model's own
	// memory.
	before := prefix.Allocated()
	stats = WithMemory(stats, b.info, b.gpu)
	stats.CacheRAM = max(before, prefix.Allocated())
	return stats, err
}

func (b *backend) Close(context.Context) error {
	if b.stopAbort(); alive.Err() != nil {
		return nil // The process is about to end, and a step may be stuck.
	}
	b.Scheduler.Close()
	b.free()
	return nil
}
