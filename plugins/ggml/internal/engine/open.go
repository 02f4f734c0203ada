package engine

import (
	"context"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Load implements [native.Prepared].
func (p *prepared) Load(_ context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	defer lockThread()()
	if p.target.Encoder.Pooling != 0 {
		return p.loadEncoder(r.Model)
	}
	if err := p.dropOptionalHead(p.checkHeadCost(r.Model)); err != nil {
		return nil, err
	}
	backend, cause := p.loadDecoder(r)
	if cause == nil || !p.head.exists() || p.head.required {
		return backend, cause
	}
	p.head = headSource{}
	backend, err := p.loadDecoder(r)
	if err == nil {
		warnOfNoHead(cause)
	}
	return backend, err
}

func (p *prepared) loadDecoder(r sdk.OpenRequest) (sdk.Backend, error) {
	header := p.target.Header
	at, sizes, ram, err := p.fit(r.Model)
	if err != nil {
		return nil, err
	}
	sizes.WarnIfUntrained(p.options.extended(header.TrainedContext))
	if sizes.Parallel < r.Model.Parallel {
		hclog.Default().Warn("each request on this model takes a whole context of kv_tokens, so fewer run together", "parallel", sizes.Parallel)
	}
	info := describe(r.Model, header, sizes)
	p.describe(&info)
	meter := p.meter(at, p.speeds(at, r.Dir, ram))
	libraryLog.takeVRAM()
	var frees []func()
	free := func() {
		for _, free := range slices.Backward(frees) {
			free()
		}
	}
	config := sched.Config{Context: sizes.Context, Parallel: sizes.Parallel, Sampling: header.Sampling, NGram: !r.Model.Draft.NoNGram}
	config.Store = native.Store(r.Model.Cache, p.identity)
	add := func(s source, a addOns, at placement, o options) (*model, error) {
		m, err := loadModel(s, a, at, sizes, o)
		if err != nil {
			return nil, err
		}
		frees = append(frees, m.free)
		s.vocab().use(m.weights)
		hclog.Default().Info("loaded", "file", s.path, "kv_tokens", m.limits.Capacity)
		return m, nil
	}
	at.mtp = p.head.isInside()
	target, err := add(p.loaded(), p.addOns, at, p.options)
	var stepped sched.Model = target
	if err == nil && p.head.exists() {
		var h *modelWithHead
		if h, err = loadHead(target, p.head, header.Layers(), at, sizes, p.options); err == nil {
			stepped, config.Head, frees = h, h, append(frees, h.freeHead)
			hclog.Default().Info("drafting with a head", "kind", p.head.Head.Kind, "file", p.head.path)
		}
	}
	if err == nil && p.draft.path != "" {
		config.DraftVocab = p.draft.vocab().Vocab
		config.DraftModel, err = add(p.draft, addOns{}, at.forDraft(p.draft.Sizes), p.options.forDraft())
	}
	if err != nil {
		free()
		return nil, err
	}
	config.Threads = target.threads.Current
	target.meter, info.Bandwidth = meter, meter.Bandwidth()
	vram := libraryLog.takeVRAM()
	if at.onGPU() {
		vram += addOns{projector: p.addOns.projector}.bytes() // libmtmd does not log its weights as a buffer.
	}
	info.RAM, info.VRAM = sdk.Some(ram), sdk.Some(vram)
	vocab := p.target.vocab().Vocab
	if target.projector != nil {
		vocab.ReadImage, vocab.OneImage = target.projector.Read, target.projector.NumbersImages
	}
	info.Device, info.Vocab = at.String(), p.target.vocab().info
	return native.NewBackend(info, stepped, vocab, config, free), nil
}
