package engine

import (
	"context"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

func open(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	o, err := readOptions(r.Model.Options)
	if err != nil {
		return nil, err
	}
	if err := startLibrary(ctx, r, o.Runtime); err != nil {
		return nil, err
	}
	return load(ctx, r, o)
}

// load opens the model, and its draft model, once the library is running.
func load(ctx context.Context, r sdk.OpenRequest, o options) (sdk.Backend, error) {
	devices, err := chooseGPUs(r.Model.Devices)
	if err != nil {
		return nil, err
	}
	path, header, err := prepare(ctx, r, r.Model.Source)
	if err != nil {
		return nil, err
	}
	var (
		draftPath   string
		draftHeader checkpoint.Header
	)
	if r.Model.Draft.Source.Path != "" {
		if draftPath, draftHeader, err = prepare(ctx, r, r.Model.Draft.Source); err != nil {
			return nil, fmt.Errorf("the draft model: %w", err)
		}
	}
	free := weightsAside(devices.freeMemory(), header.WeightBytes+draftHeader.WeightBytes)
	sizes, err := wantedSizes(r.Model, header).fit(r.Model, header.KVBytesPerToken+draftHeader.KVBytesPerToken, free)
	if err != nil {
		return nil, err
	}
	if sizes.context > header.TrainedContext && header.TrainedContext > 0 {
		hclog.Default().Warn("context is longer than the model was trained for", "context", sizes.context, "trained", header.TrainedContext)
	}
	b := &backend{info: describe(r.Model, header, sizes)}
	config := sched.Config{Context: sizes.context, Parallel: sizes.parallel, Sampling: header.Sampling, NGram: r.Model.Draft.NGram}
	add := func(path string) (*model, *sched.Vocab, error) {
		m, err := loadModel(path, devices, sizes, o)
		if err != nil {
			return nil, nil, err
		}
		if b.models = append(b.models, m); b.info.Abilities.Draft && !m.limits.Rewinds {
			return nil, nil, sdk.Errorf(sdk.Unsupported, "%s: a recurrent model cannot take back a token, so remove the draft block", path)
		}
		hclog.Default().Info("loaded", "file", path, "kv_tokens", m.limits.Capacity)
		return m, readVocab(m.weights), nil
	}
	target, vocab, err := add(path)
	if err == nil && draftPath != "" {
		if config.DraftModel, config.DraftVocab, err = add(draftPath); err == nil {
			if err = vocab.CheckDraft(config.DraftVocab); err != nil {
				err = fmt.Errorf("the draft model %s: %w", draftPath, err)
			}
		}
	}
	if err != nil {
		b.free()
		return nil, err
	}
	b.Vocab, b.Scheduler = vocab, sched.New(target, vocab, config)
	b.info.Device, b.info.Vocab = devices.String(), vocab.Describe()
	b.info.Vocab.BOS, b.info.Vocab.EOS, b.info.Vocab.AddBOS = readMarks(target.weights)
	return b, nil
}

// weightsAside is the memory left for the KV cache. Weights are mapped, so a model larger than memory
// still runs, and the cache always has a claim to a quarter.
func weightsAside(free, weights int64) int64 { return max(free-weights, free/4) }

// prepare returns a source as a GGUF file, converting it if need be.
func prepare(ctx context.Context, r sdk.OpenRequest, source sdk.Source) (string, checkpoint.Header, error) {
	path, err := checkpoint.Prepare(ctx, source, r.Dir, r.Progress)
	if err != nil {
		return "", checkpoint.Header{}, err
	}
	header, err := checkpoint.Inspect(sdk.Source{Path: path})
	return path, header, err
}

type backend struct {
	*sched.Scheduler
	*sched.Vocab
	models []*model
	info   sdk.Info
}

var _ interface {
	sdk.Backend
	sdk.Tokenizer
	sdk.StatsReporter
} = (*backend)(nil)

func (b *backend) Info() sdk.Info { return b.info }

func (b *backend) Close(context.Context) error {
	b.Scheduler.Close()
	b.free()
	return nil
}

func (b *backend) free() {
	for _, m := range b.models {
		m.free()
	}
}
