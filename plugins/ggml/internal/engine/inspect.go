package engine

import (
	"context"
	"fmt"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

func inspect(_ context.Context, spec sdk.ModelSpec) (sdk.Info, error) {
	header, err := checkpoint.Inspect(spec.Source)
	if err != nil {
		return sdk.Info{}, err
	}
	o, err := readOptions(spec)
	if err != nil {
		return sdk.Info{}, err
	}
	if header.Encoder.Pooling != 0 {
		return describeEncoder(spec, o, header)
	}
	p := &prepared{options: o, target: source{Header: header}, addOns: findAddOns(spec.Source, o)}
	if spec.Draft.Source.Path != "" {
		if p.draft.Header, err = checkpoint.Inspect(spec.Draft.Source); err != nil {
			return sdk.Info{}, fmt.Errorf("the draft model: %w", err)
		}
	}
	sizes := p.withStreams(p.wantedSizes(spec))
	info := describe(spec, header, sizes)
	p.addOns.describe(&info)
	expect(&info, spec, o, func(onGPU bool) offload.Request { return p.request(sizes, onGPU) })
	return info, nil
}

func describe(spec sdk.ModelSpec, header checkpoint.Header, s native.Sizes) sdk.Info {
	info := native.Describe(spec, s)
	info.Files, info.ChatTemplate, info.Vocab.Size = header.Files, header.ChatTemplate, header.VocabSize
	return info
}
