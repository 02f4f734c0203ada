package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// prepared is a load that has passed every check, and has yet to allocate memory.
type prepared struct {
	options options
	devices gpus
	// draft has no path if there is no draft model.
	target, draft source
	head          headSource
	addOns        addOns
	identity      prefix.Identity
}

// source is a model as a GGUF file.
type source struct {
	path string
	checkpoint.Header
	// vocab waits for the vocabulary to be read. It is nil for an encoder.
	vocab func() *vocabulary
}

func prepare(ctx context.Context, r sdk.OpenRequest, files native.Files) (_ native.Prepared, err error) {
	// The quick checks come before an installation or a conversion, which can take minutes.
	if _, err := inspect(ctx, r.Model); err != nil {
		return nil, err
	}
	p := &prepared{}
	if p.options, err = readOptions(r.Model); err != nil {
		return nil, err
	}
	if err := startLibrary(ctx, r, p.options); err != nil {
		return nil, err
	}
	if p.devices, err = chooseGPUs(r.Model, p.options); err != nil {
		return nil, err
	}
	if n := len(p.options.split); n > 0 && n != len(p.devices) {
		return nil, invalidOption("tensor_split", "has %d shares for the %d devices %v", n, len(p.devices), p.devices)
	}
	if p.target, err = toGGUF(ctx, r, r.Model.Source, files); err != nil {
		return nil, err
	}
	if err := p.options.checkOverrides(p.target.Header, p.devices); err != nil {
		return nil, err
	}
	if p.target.Encoder.Pooling != 0 {
		return p, p.checkEncoder(r.Model)
	}
	if r.Model.Draft.Source.Path != "" {
		if p.draft, err = toGGUF(ctx, r, r.Model.Draft.Source, files); err != nil {
			return nil, fmt.Errorf("the draft model: %w", err)
		}
	}
	p.addOns = findAddOns(r.Model.Source, p.options)
	paths := append(checkpoint.Parts(p.target.path), p.addOns.files()...)
	if err := p.dropOptionalHead(p.chooseHead(r.Model, llama.Version())); err != nil {
		return nil, err
	}
	if p.head.Head.Standalone {
		paths = append(paths, checkpoint.Parts(p.head.path)...)
	}
	files.Add(paths...)
	if err = p.check(r); err == nil {
		err = p.dropOptionalHead(p.checkHead())
	}
	if err == nil {
		p.identity, err = native.Identify(ctx, r, append(paths, abi.Files()...))
		err = cmp.Or(err, abi.VerifyFiles())
	}
	if err != nil {
		p.Close()
	}
	return p, err
}

// Close implements [native.Prepared].
func (p *prepared) Close() { p.addOns.close() }

// toGGUF returns a source's GGUF file and header, and converts safetensors if need be.
func toGGUF(ctx context.Context, r sdk.OpenRequest, from sdk.Source, files native.Files) (s source, err error) {
	if s.path, err = checkpoint.Prepare(ctx, from, r.Dir, r.Progress); err != nil {
		return s, err
	}
	files.Add(checkpoint.Parts(s.path)...)
	s.Header, err = checkpoint.Inspect(sdk.Source{Path: s.path})
	return s, err
}
