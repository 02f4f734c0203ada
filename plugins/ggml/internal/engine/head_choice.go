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

// headSource is the file that holds a model's head, which may be the model's own. The zero value is no head.
type headSource struct {
	source
	// asked says that the config wants it. One that was only found gives way if it does not fit.
	asked bool
}

func (h headSource) exists() bool { return h.Head.Kind != "" }

func (h headSource) isInside() bool { return h.exists() && !h.Head.Alone }

// chooseHead takes a draft source that is a head, or else looks for the model's own. It returns why that does not fit.
// libllama's version is "" before it is loaded.
func (p *prepared) chooseHead(spec sdk.ModelSpec, version string) (err error) {
	d := spec.Draft
	p.head = headSource{asked: d.MTP || d.Source.Path != ""}
	switch isMTP := p.draft.Head.Alone && p.draft.Head.Kind.IsMTP(); {
	case d.Source.Path != "" && d.MTP && !isMTP:
		return sdk.Errorf(sdk.Invalid, "draft.mtp is true, but the draft source %s is no MTP head", d.Source.Path)
	case d.NoMTP && isMTP:
		return sdk.Errorf(sdk.Invalid, "draft.mtp is false, but the draft source %s is an MTP head", d.Source.Path)
	case p.draft.Head.Alone:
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
		if !p.head.Head.Alone || !p.head.Head.Kind.IsMTP() {
			return sdk.Errorf(sdk.Invalid, "%s is no MTP head", p.head.path)
		}
		// One that is still being written would hold the model's own load up.
		files := native.Files{}
		files.Add(checkpoint.Parts(p.head.path)...)
		if err := files.Verify(); err != nil && !p.head.asked {
			return err
		}
	}
	return p.head.blame(p.head.CheckHead(p.target.Header, version))
}

// blame names the head in an error, unless that is nil.
func (h headSource) blame(err error) error {
	if err == nil {
		return nil
	}
	kind := sdk.Invalid
	if known, ok := errors.AsType[*sdk.Error](err); ok {
		kind = known.Kind
	}
	return sdk.Errorf(kind, "the %s head in %s: %v", h.Head.Kind, h.path, err)
}

// giveUpHead returns the error of a head that was asked for. Any other is dropped.
func (p *prepared) giveUpHead(cause error) error {
	if cause == nil || p.head.asked {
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
		return p.head.blame(err)
	}
	weights, err := loading{mtp: true}.loadMetadata(p.head.path)
	if err != nil {
		return p.head.blame(err)
	}
	defer func() { _ = llama.ModelFree(weights) }()
	if p.head.isInside() {
		return nil
	}
	return p.head.blame(p.target.vocab().CheckDraft(readVocab(weights, p.head.Tokenizer).Vocab))
}

// loaded is the model as it is loaded.
func (p *prepared) loaded() source {
	s := p.target
	if p.head.isInside() {
		s.Header = s.WithOwnHead()
	}
	return s
}

// checkHeadsRoom refuses a head that was only found, if the model would lose much to it.
func (p *prepared) checkHeadsRoom(spec sdk.ModelSpec) error {
	if !p.head.exists() || p.head.asked {
		return nil
	}
	bare := *p
	bare.head = headSource{}
	without, bareErr := bare.room(spec)
	with, err := p.room(spec)
	switch {
	case bareErr != nil:
		return nil
	case err != nil:
	case without.allOnGPU && !with.allOnGPU:
		err = errors.New("some of the model would have to leave the GPU for it; draft.mtp = true accepts that")
	case native.HeadCrowdsOut(with.context, without.context):
		err = fmt.Errorf("its memory would leave a context of %d in place of %d; draft.mtp = true accepts that", with.context, without.context)
	}
	return p.head.blame(err)
}

// room is what a model would get of the memory that is free now.
type room struct {
	context  int
	allOnGPU bool
}

func (p *prepared) room(spec sdk.ModelSpec) (room, error) {
	if len(p.devices) == 0 {
		s, _, err := p.fitRAM(spec)
		return room{context: s.Context}, err
	}
	plan, err := p.gpuRequest(spec).Fit(p.devices.free())
	return room{min(p.wantedSizes(spec).Context, plan.KVTokens), plan.Offloaded() > len(p.target.Sizes.Layers) && plan.CPUExperts == 0}, err
}
