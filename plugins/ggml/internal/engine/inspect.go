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
	if header.Head.Standalone {
		return sdk.Info{}, sdk.Errorf(sdk.Invalid, "%s holds only a head (%s), which drafts for a model: give it as that model's draft source",
			spec.Source.Path, header.Head.Kind)
	}
	o, err := readOptions(spec)
	if err != nil {
		return sdk.Info{}, err
	}
	if header.Encoder.Pooling != 0 {
		return describeEncoder(spec, o, header)
	}
	p := &prepared{options: o, target: source{path: spec.Source.Path, Header: header}, addOns: findAddOns(spec.Source, o)}
	if p.draft.path = spec.Draft.Source.Path; p.draft.path != "" {
		if p.draft.Header, err = checkpoint.Inspect(spec.Draft.Source); err != nil {
			return sdk.Info{}, fmt.Errorf("the draft model: %w", err)
		}
	}
	if err := p.chooseHead(spec, ""); err != nil && p.head.required {
		return sdk.Info{}, err
	} else if err != nil {
		p.head = headSource{}
	}
	sizes := p.withStreams(p.wantedSizes(spec))
	info := describe(spec, header, sizes)
	p.describe(&info)
	estimateMemory(&info, spec, o, func(onGPU bool) offload.Request { return p.request(sizes, onGPU) })
	return info, nil
}

// describe adds the abilities that come from the add-ons and the head.
func (p *prepared) describe(info *sdk.Info) {
	p.addOns.describe(info)
	info.Abilities.Draft = info.Abilities.Draft || p.head.exists()
}

func describe(spec sdk.ModelSpec, header checkpoint.Header, s native.Sizes) sdk.Info {
	info := native.Describe(spec, s)
	info.Files, info.ChatTemplate, info.Vocab.Size = header.Files, header.ChatTemplate, header.VocabSize
	info.Vocab.Infill, info.Weights = header.Infill, header.Weights()
	return info
}
