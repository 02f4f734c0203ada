package engine

import (
	"cmp"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

const (
	// encoderContext caps the default context. libllama reserves a row of logits for each token of a batch, which is a
	// megabyte with a multilingual vocabulary.
	encoderContext  = 2048
	encoderParallel = 64
	// These cap the tokens of a step with several inputs. On a CPU, larger steps are no faster, and make other requests wait.
	cpuStepTokens, gpuStepTokens = 128, 2048
)

func describeEncoder(spec sdk.ModelSpec, o options, header checkpoint.Header) (sdk.Info, error) {
	ranks := header.Encoder.Pooling == llama.PoolingTypeRank
	switch {
	case len(o.Adapters) > 0 || cmp.Or(o.Projector, noProjector) != noProjector:
		return sdk.Info{}, sdk.Errorf(sdk.Unsupported, "%s: an embedding or reranking model takes neither adapters nor a projector", spec.Source.Path)
	case o.Batch > 0 || o.MicroBatch > 0 || o.ExpertCacheMB > 0:
		return sdk.Info{}, sdk.Errorf(sdk.Unsupported, "%s: an embedding or reranking model takes none of batch, micro_batch and expert_cache_mb", spec.Source.Path)
	case header.Encoder.Pooling > llama.PoolingTypeRank:
		return sdk.Info{}, sdk.Errorf(sdk.Unsupported, "%s: unknown pooling type %d", spec.Source.Path, header.Encoder.Pooling)
	case spec.Draft.NGram || spec.Draft.MTP || spec.Draft.Source.Path != "":
		return sdk.Info{}, sdk.Errorf(sdk.Invalid, "%s: an embedding or reranking model generates nothing, so remove the draft block", spec.Source.Path)
	}
	// A longer context is no mistake: it may be that of model_defaults, or of an Ollama manifest.
	info := sdk.Info{
		Context: min(cmp.Or(spec.Context, encoderContext), header.TrainedContext), Parallel: cmp.Or(spec.Parallel, encoderParallel),
		Files: header.Files, Weights: header.Weights(), Vocab: sdk.Vocab{Size: cmp.Or(header.Encoder.SecondType, header.VocabSize)},
		Abilities: sdk.Abilities{FairShare: true, Embedder: !ranks, TokenPrompts: !ranks, Reranker: ranks, Stats: true},
	}
	estimateMemory(&info, spec, o, func(bool) offload.Request { return wantedByEncoder(o, info, header, nil) })
	return info, nil
}

func wantedByEncoder(o options, info sdk.Info, header checkpoint.Header, devices gpus) offload.Request {
	cells := max(info.Context, gpuStepTokens)
	if !header.Encoder.Causal {
		header.Sizes.Vocab = 0 // It computes no logits.
	}
	c := o.context(native.Sizes{Context: cells, Parallel: info.Parallel}, false, cells)
	return o.request(header, devices, cells, c)
}

func (p *prepared) loadEncoder(spec sdk.ModelSpec) (sdk.Backend, error) {
	path, header, o := p.target.path, p.target.Header, p.options
	info, err := describeEncoder(spec, o, header)
	if err != nil {
		return nil, err
	}
	at, plan, err := place(spec, o, p.devices, wantedByEncoder(o, info, header, p.devices))
	if err != nil {
		return nil, err
	}
	libraryLog.takeVRAM()
	m := &encoderModel{onGPU: at.onGPU(), threads: native.NewThreads(o.Threads, int(llama.Threads()))}
	if m.weights, m.watch, err = at.loadWeights(path); err != nil {
		return nil, err
	}
	releaseGarbage()
	queue := &encoderQueue{step: m.step, inputs: info.Parallel, tokens: cpuStepTokens}
	if at.onGPU() {
		queue.tokens = gpuStepTokens
	}
	if err := m.createContext(header.Encoder, info, queue.tokens, at, o); err != nil {
		m.free()
		return nil, sdk.Errorf(sdk.AsError(err).Kind, "%s: %v", path, err)
	}
	hclog.Default().Info("loaded", "file", path)
	info.Device, info.RAM, info.VRAM = at.String(), sdk.Some(plan.RAM), sdk.Some(libraryLog.takeVRAM())
	e := &encoder{info: info, gpus: at.gpus, vocab: readEncoderVocab(m.weights, header.Encoder.SecondType), queue: queue.start(), free: m.free}
	if info.Abilities.Reranker {
		if e.pair = e.vocab.pair; rerankTemplate(m.weights) != "" {
			e.pair = templatePairer(m.weights, header.Tokenizer)
		}
		return reranker{e}, nil
	}
	return embedder{e}, nil
}
