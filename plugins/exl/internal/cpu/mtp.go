package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/mtp"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// mtpPass is an [mtp.Device]. It shares the model's weights, cache and threads.
type mtpPass struct {
	*pass
	projection model.Linear
	inputs     []float32
	logits     []float32
}

// Drafter returns the model's MTP head, or nil.
func (m *Model) Drafter() draft.Head { return m.drafter }

func (m *Model) addMTP(stored Source) error {
	p := &mtpPass{pass: newPass(m.OfMTP(), m.set, m.team), projection: m.MTP.Projection, inputs: make([]float32, mtp.MaxRows*m.MTP.Projection.In)}
	p.weights, p.cache, m.lastKVLayer = m.weights, m.cache, len(m.Layers)
	norms, err := mtp.ReadNorms(m.Model, m.set, stored.Vector)
	m.drafter = mtp.New(norms, m.Cache, p)
	return err
}

func (p *mtpPass) Embed(dst []float32, token int32) {
	p.matrix(p.Embedding).Row(dst, int(token), p.EmbeddingScale)
}

func (p *mtpPass) Input(token int) []float32 { return row(p.inputs, token, p.projection.In) }

func (p *mtpPass) Output(token int) []float32 { return row(p.hidden, token, p.Hidden) }

func (p *mtpPass) project(b mtp.Batch) {
	p.cache.findCells(b.Spans)
	p.beginAt(b.Spans, func(span int) int { return b.Starts[span] })
	p.multiply(len(p.tokens), p.inputs, output{p.matrix(p.projection), p.hidden})
}

func (p *mtpPass) WriteKV(b mtp.Batch) error {
	p.project(b)
	p.norm(len(p.tokens), p.normed, p.hidden, p.vector(p.Layers[0].MixerNorm))
	p.writeKV(p.Layers[0].Attention, false)
	return nil
}

func (p *mtpPass) Forward(b mtp.Batch) (rows []sched.Row, _ error) {
	p.project(b)
	p.layer(0)
	p.logits = resize(p.logits, len(p.tokens)*p.Vocab)
	p.head(p.logits)
	for i := range p.tokens {
		rows = append(rows, sched.Row{Logits: row(p.logits, i, p.Vocab)})
	}
	return rows, nil
}
