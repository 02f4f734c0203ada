package engine

import (
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// headSource is the file with a model's draft head (MTP, EAGLE-3 or DFlash), which may be the model's own file. The
// zero value means no head.
type headSource struct {
	source
	// required says that the config asks for the head. A head that was only discovered is dropped if it does not fit.
	required bool
}

func (h headSource) exists() bool { return h.Head.Kind != "" }

func (h headSource) isInside() bool { return h.exists() && !h.Head.Standalone }

// chooseHead selects the draft source if that is a head, and otherwise looks for the model's own MTP head. It returns
// an error if the head does not fit the model. version is libllama's, or "" before that is loaded.
func (p *prepared) chooseHead(spec sdk.ModelSpec, version string) (err error) {
	d := spec.Draft
	p.head = headSource{required: d.MTP || d.Source.Path != ""}
	switch isMTP := p.draft.Head.Standalone && p.draft.Head.Kind.IsMTP(); {
	case d.Source.Path != "" && d.MTP && !isMTP:
		return sdk.Errorf(sdk.Invalid, "draft.mtp is true, but the draft source %s is no MTP head", d.Source.Path)
	case d.NoMTP && isMTP:
		return sdk.Errorf(sdk.Invalid, "draft.mtp is false, but the draft source %s is an MTP head", d.Source.Path)
	case p.draft.Head.Standalone:
		p.head.source, p.draft = p.draft, source{}
	case d.Source.Path != "" || d.NoMTP:
		return nil
	case p.target.Head.Kind != "":
		p.head.source = p.target
	case d.MTP && p.target.HeadLeftOut != nil:
		return sdk.Errorf(sdk.Invalid, "draft.mtp is true, and the MTP head cannot be used: %v", p.target.HeadLeftOut)
	default:
		if p.head.path = checkpoint.HeadFile(spec.Source); p.head.path == "" && d.MTP {
			return sdk.Errorf(sdk.Invalid, "draft.mtp is true, but %s has no MTP head, and no mtp- file lies beside it", spec.Source.Path)
		} else if p.head.path == "" {
			return nil
		}
		if p.head.Header, err = checkpoint.Inspect(sdk.Source{Path: p.head.path}); err != nil {
			return fmt.Errorf("the MTP head: %w", err)
		}
		if !p.head.Head.Standalone || !p.head.Head.Kind.IsMTP() {
			return sdk.Errorf(sdk.Invalid, "%s is no MTP head", p.head.path)
		}
		// A head file that is still being written would delay the model's own load.
		files := native.Files{}
		files.Add(checkpoint.Parts(p.head.path)...)
		if err := files.Verify(); err != nil && !p.head.required {
			return err
		}
	}
	return p.head.wrap(p.head.CheckHead(p.target.Header, version))
}

// wrap adds the head's kind and path to an error. It returns nil for nil.
func (h headSource) wrap(err error) error {
	if err == nil {
		return nil
	}
	kind := sdk.Invalid
	if known, ok := errors.AsType[*sdk.Error](err); ok {
		kind = known.Kind
	}
	return sdk.Errorf(kind, "the %s head in %s: %v", h.Head.Kind, h.path, err)
}

// dropOptionalHead handles an error from the head. If the head is required, it returns the error. Otherwise it drops
// the head with a warning.
func (p *prepared) dropOptionalHead(cause error) error {
	if cause == nil || p.head.required {
		return cause
	}
	p.head = headSource{}
	warnOfNoHead(cause)
	return nil
}

func warnOfNoHead(cause error) {
	hclog.Default().Warn("the model serves without its MTP head", "cause", cause)
}

// checkHead has libllama load the head without its weights.
func (p *prepared) checkHead() error {
	if !p.head.exists() {
		return nil
	}
	if err := abi.BindHidden(); err != nil {
		return p.head.wrap(err)
	}
	weights, err := loading{mtp: true}.loadMetadata(p.head.path)
	if err != nil {
		return p.head.wrap(err)
	}
	defer func() { _ = llama.ModelFree(weights) }()
	if p.head.isInside() {
		return nil
	}
	return p.head.wrap(p.target.vocab().CheckDraft(readVocab(weights, p.head.Tokenizer).Vocab))
}

// loaded returns the target with the sizes that it will have in memory, which include a head inside its file.
func (p *prepared) loaded() source {
	s := p.target
	if p.head.isInside() {
		s.Header = s.WithOwnHead()
	}
	return s
}

// checkHeadCost refuses an optional head if its memory would cost the model much of its context, or push layers off the GPU.
func (p *prepared) checkHeadCost(spec sdk.ModelSpec) error {
	if !p.head.exists() || p.head.required {
		return nil
	}
	bare := *p
	bare.head = headSource{}
	without, bareErr := bare.capacity(spec)
	with, err := p.capacity(spec)
	switch {
	case bareErr != nil:
		return nil
	case err != nil:
	case without.allOnGPU && !with.allOnGPU:
		err = errors.New("some of the model would have to leave the GPU for it; draft.mtp = true accepts that")
	case native.HeadTakesTooMuchContext(with.context, without.context):
		err = fmt.Errorf("its memory would leave a context of %d in place of %d; draft.mtp = true accepts that", with.context, without.context)
	}
	return p.head.wrap(err)
}

// capacity is what a model would get from the memory that is free now.
type capacity struct {
	context  int
	allOnGPU bool
}

func (p *prepared) capacity(spec sdk.ModelSpec) (capacity, error) {
	if len(p.devices) == 0 {
		s, _, err := p.fitRAM(spec)
		return capacity{context: s.Context}, err
	}
	plan, err := p.gpuRequest(spec).Fit(p.devices.free())
	return capacity{min(p.wantedSizes(spec).Context, plan.KVTokens), plan.Offloaded() > len(p.target.Sizes.Layers) && plan.CPUExperts == 0}, err
}
