package engine

import (
	"fmt"
	"slices"
	"sync"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/sdk"
)

// check has libllama load the model and its draft model without their weights.
func (p *prepared) check(r sdk.OpenRequest) error {
	experts := slices.ContainsFunc(p.target.Sizes.Layers, func(l offload.Layer) bool { return l.Experts > 0 })
	switch parallel := p.wantedSizes(r.Model).Parallel; {
	case parallel > offload.MaxSequences:
		return sdk.Errorf(sdk.Invalid, "parallel is %d, and can be at most %d", parallel, offload.MaxSequences)
	case p.options.ExpertCacheMB > 0 && !experts:
		return invalidOption("expert_cache_mb", "is for a mixture of experts, which %s is not", p.target.path)
	}
	try := func(s *source, a *addOns) error {
		weights, err := loadMetadata(s.path)
		if err != nil {
			return err
		}
		if err = checkDecoder(weights, p.options); err != nil {
			err = sdk.Errorf(sdk.AsError(err).Kind, "%s: %v", s.path, err)
		} else {
			err = a.check(weights, r.Dir)
		}
		if err != nil {
			_ = llama.ModelFree(weights)
			return err
		}
		// Read the vocabulary while the weights load, which makes up for the time that this check takes.
		s.vocab = sync.OnceValue(func() *vocabulary {
			defer func() { _ = llama.ModelFree(weights) }()
			return readVocab(weights, s.Tokenizer)
		})
		go s.vocab()
		return nil
	}
	if err := try(&p.target, &p.addOns); err != nil || p.draft.path == "" {
		return err
	}
	if err := try(&p.draft, &addOns{}); err != nil {
		return err
	}
	if err := p.target.vocab().CheckDraft(p.draft.vocab().Vocab); err != nil {
		return fmt.Errorf("the draft model %s: %w", p.draft.path, err)
	}
	return nil
}

func checkDecoder(weights llama.Model, o options) error {
	if llama.ModelHasEncoder(weights) || llama.ModelIsDiffusion(weights) {
		return sdk.Errorf(sdk.Unsupported, "only decoder-only models can be served")
	}
	// A small context shows whether the model can have one with these options.
	params := o.contextParams(1)
	params.NCtx, params.NSeqMax, params.NBatch, params.NUbatch = cpuBatch, 1, cpuBatch, cpuBatch
	context, err := newContext(weights, params)
	if err != nil {
		return loadFailure("no context can be made")
	}
	defer func() { _ = llama.Free(context) }()
	if memory, err := llama.GetMemory(context); err != nil || memory == 0 {
		return sdk.Errorf(sdk.Unsupported, "this model does not generate text")
	}
	return nil
}

func (p *prepared) checkEncoder(spec sdk.ModelSpec) error {
	info, err := describeEncoder(spec, p.options, p.target.Header)
	if err != nil {
		return err
	}
	weights, err := loadMetadata(p.target.path)
	if err != nil {
		return err
	}
	defer func() { _ = llama.ModelFree(weights) }()
	switch most := int(llama.MaxParallelSequences()); {
	case info.Abilities.Reranker && lacksRerankFields(rerankTemplate(weights)):
		return sdk.Errorf(sdk.Invalid, "%s: its rerank template lacks %s or %s; convert the model again with llama.cpp", p.target.path, queryField, documentField)
	case info.Parallel > most:
		return sdk.Errorf(sdk.Invalid, "%s: parallel is %d, and can be at most %d", p.target.path, info.Parallel, most)
	}
	return nil
}
