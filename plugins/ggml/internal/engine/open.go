package engine

import (
	"context"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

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

// load opens the model once the library is running.
func load(ctx context.Context, r sdk.OpenRequest, o options) (*backend, error) {
	devices, err := chooseGPUs(r.Model.Devices)
	if err != nil {
		return nil, err
	}
	path, header, err := prepare(ctx, r, r.Model.Source)
	if err != nil {
		return nil, err
	}
	sizes, err := wantedSizes(r.Model, header).fit(r.Model, header.KVBytesPerToken, weightsAside(devices.freeMemory(), header.WeightBytes))
	if err != nil {
		return nil, err
	}
	if sizes.context > header.TrainedContext && header.TrainedContext > 0 {
		hclog.Default().Warn("context is longer than the model was trained for", "context", sizes.context, "trained", header.TrainedContext)
	}
	m, err := loadModel(path, devices, sizes, o)
	if err != nil {
		return nil, err
	}
	b := &backend{Vocab: readVocab(m.weights), model: m, info: describe(header, sizes)}
	b.info.Device, b.info.Vocab = devices.String(), b.Describe()
	b.info.Vocab.BOS, b.info.Vocab.EOS, b.info.Vocab.AddBOS = readMarks(m.weights)
	b.Scheduler = sched.New(m, b.Vocab, sched.Config{Context: sizes.context, Parallel: sizes.parallel, Sampling: header.Sampling})
	hclog.Default().Info("loaded the model", "file", path, "kind", llama.ModelDesc(m.weights), "kv_tokens", m.limits.Capacity)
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
	model *model
	info  sdk.Info
}

var _ interface {
	sdk.Backend
	sdk.Tokenizer
	sdk.StatsReporter
} = (*backend)(nil)

func (b *backend) Info() sdk.Info { return b.info }

func (b *backend) Close(context.Context) error {
	b.Scheduler.Close()
	b.model.free()
	return nil
}
