package engine

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// Load implements [native.Prepared].
func (p *prepared) Load(_ context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	defer borrowThread()()
	if p.target.Encoder.Pooling != 0 {
		return p.loadEncoder(r.Model)
	}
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
	p.addOns.describe(&info)
	libraryLog.takeVRAM()
	var models []*model
	free := func() {
		for _, m := range models {
			m.free()
		}
	}
	config := sched.Config{Context: sizes.Context, Parallel: sizes.Parallel, Sampling: header.Sampling, NGram: !r.Model.Draft.NoNGram}
	config.Store = native.Store(r.Model.Cache, p.identity)
	add := func(s source, a addOns, at placement, o options) (*model, error) {
		m, err := loadModel(s, a, at, sizes, o)
		if err != nil {
			return nil, err
		}
		models = append(models, m)
		s.vocab().use(m.weights)
		hclog.Default().Info("loaded", "file", s.path, "kv_tokens", m.limits.Capacity)
		return m, nil
	}
	target, err := add(p.target, p.addOns, at, p.options)
	if err == nil && p.draft.path != "" {
		config.DraftVocab = p.draft.vocab().Vocab
		config.DraftModel, err = add(p.draft, addOns{}, at.forDraft(p.draft.Sizes), p.options.forDraft())
	}
	if err != nil {
		free()
		return nil, err
	}
	config.Threads = target.threads.Current
	vram := libraryLog.takeVRAM()
	if at.onGPU() {
		vram += addOns{projector: p.addOns.projector}.bytes() // libmtmd does not log its weights as a buffer.
	}
	info.RAM, info.VRAM = sdk.Some(ram), sdk.Some(vram)
	vocab := p.target.vocab().Vocab
	if target.projector != nil {
		vocab.ReadImage, vocab.OneImage = target.projector.Read, target.projector.NumbersImages
	}
	info.Device, info.Vocab = at.String(), p.target.vocab().described
	return native.NewBackend(info, target, vocab, config, free), nil
}
