package cuda

import (
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/mtp"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// mtpPass is an [mtp.Device].
type mtpPass struct {
	target *Model
	// card is a copy of the last card, with the MTP head as its model. It has its own hidden states and plan, since the
	// target may still need its own to recompute logits.
	card            *card
	plan            plan
	head            *head
	inputs, outputs driver.Pinned[float32]
}

// Drafter returns the model's MTP head, or nil.
func (m *Model) Drafter() draft.Head { return m.drafter }

func (w *workspace) needMTP(b *buffers, s *Inventory) {
	m, a := s.model, s.model.MTP.Layer.Attention
	b.need(&w.mtpInputs, 4*mtp.MaxRows*exl3.Pad(m.MTP.Projection.In))
	b.need(&w.mtpHidden, 4*mtp.MaxRows*exl3.Pad(m.Hidden))
	w.dense.need(b, mtp.MaxRows, 1, s.shapes(keysAndValues(a)...)...)
}

// keysAndValues is [mixerInputs] without the queries.
func keysAndValues(a *model.Attention) []model.Linear { return []model.Linear{{}, a.Key, a.Value} }

// addMTP sets up the MTP head. The KV cache must be allocated first.
func (m *Model) addMTP(size kv.Plan) error {
	c := new(*m.head.card)
	c.Model, c.Stage, c.hidden = m.OfMTP(), Stage{c.Ordinal, 0, 1}, c.mtpHidden
	c.experts = map[int]driver.Pointer{0: c.experts[len(m.Layers)]}
	p := &mtpPass{target: m, card: c, plan: plan{model: c.Model}}
	m.drafter = mtp.New(m.norms, m.Cache, p)
	return c.device.Do(func() {
		c.plan, p.plan.memory = c.device.Allocate(planBytes(size)), driver.NewPinned[byte](c.device, planBytes(size))
		p.head = newHead(c, m.Vocab)
		p.inputs = driver.NewPinned[float32](c.device, mtp.MaxRows*exl3.Pad(m.MTP.Projection.In))
		p.outputs = driver.NewPinned[float32](c.device, mtp.MaxRows*exl3.Pad(m.Hidden))
		clear(p.inputs) // Nothing else writes its padding.
	})
}

func (p *mtpPass) Embed(dst []float32, token int32) {
	p.target.embeddings[0].read(dst[:p.card.Hidden], token, 0, p.target.EmbeddingScale)
}

func (p *mtpPass) Input(token int) []float32 {
	width := p.target.MTP.Projection.In
	return p.inputs[token*exl3.Pad(width):][:width]
}

func (p *mtpPass) Output(token int) []float32 {
	return p.outputs[token*exl3.Pad(p.card.Hidden):][:p.card.Hidden]
}

// run queues the head's projection, and then calls rest to queue what follows.
func (p *mtpPass) run(b mtp.Batch, rest func(*pass)) error {
	c, projection := p.card, p.target.MTP.Projection
	l, _ := p.plan.write(b.Spans, p.target.Cache, b.Starts)
	p.target.head.invalidateLogits()
	return c.device.Do(func() {
		p.plan.written.Send(c.device, c.plan)
		p.inputs[:l.tokens*exl3.Pad(projection.In)].Send(c.device, c.mtpInputs)
		c.device.Clear(c.hidden, 4*l.tokens*exl3.Pad(c.Hidden))
		inputs, layer := c.begin(l), c.begin(l)
		inputs.between.hidden, inputs.between.size, inputs.between.width = c.mtpInputs, int32(projection.In), int32(exl3.Pad(projection.In))
		layer.add(inputs.project([]model.Linear{projection}).each[0], model.Vector{}, 1)
		rest(layer)
	})
}

func (p *mtpPass) WriteKV(b mtp.Batch) error {
	return p.run(b, func(pass *pass) {
		layer := &pass.Layers[0]
		pass.writeKV(layer.Attention, pass.project(keysAndValues(layer.Attention), layer.MixerNorm))
	})
}

func (p *mtpPass) Forward(b mtp.Batch) ([]sched.Row, error) {
	if err := p.run(b, func(pass *pass) {
		pass.blocks(0, 2)
		p.outputs[:pass.tokens*exl3.Pad(pass.Hidden)].Receive(pass.device, pass.hidden)
		p.head.queueRows(pass.plan.Plus(pass.picks), pass.tokens)
	}); err != nil {
		return nil, err
	}
	return p.head.readRows(), nil
}
