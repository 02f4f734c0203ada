package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// pass is a forward pass over a batch of tokens. It keeps its buffers and its jobs, so that a step allocates nothing.
type pass struct {
	*model.Model
	operations
	weights *weights
	cache   *cache

	tokens []token
	// These hold the residual stream, a block's input and a block's output, with a row for each token.
	hidden, normed, update []float32
	// lastKVLayer is the last layer that writes to the cache. With an MTP head it is the head's layer, since the head
	// needs every token's final hidden state.
	lastKVLayer int
	selfAttention
	deltaNet
	feedForward
	perLayer
}

type token struct {
	seq      sched.Seq
	position int
	// wanted says that the step must return this token's logits.
	wanted bool
}

func newPass(m *model.Model, set *kernel.Set, threads *team.Team) *pass {
	p := &pass{Model: m, weights: &weights{}, operations: newOperations(set, threads, m.NormEpsilon)}
	for i, layer := range m.Layers {
		if layer.Attention == nil || layer.Attention.HasOwnKV() {
			p.lastKVLayer = i
		}
	}
	p.allocateAttention()
	return p
}

func (p *pass) matrix(l model.Linear) *kernel.Matrix { return p.weights.matrices[l.Name] }

// vector returns a loaded vector, or nil if the model has none of that name.
func (p *pass) vector(v model.Vector) []float32 { return p.weights.vectors[v.Name] }

// begin starts a pass over spans, for which the cache must already have been extended.
func (p *pass) begin(spans []sched.Span) {
	p.beginAt(spans, func(i int) int { return p.cache.Before(spans[i].Seq).Len })
}

func (p *pass) beginAt(spans []sched.Span, start func(span int) int) {
	p.tokens, p.hidden = p.tokens[:0], resize(p.hidden, batch*p.Hidden)
	for s, span := range spans {
		first := start(s)
		for i := range span.Tokens {
			p.tokens = append(p.tokens, token{span.Seq, first + i, i >= len(span.Tokens)-span.Rows})
		}
	}
	p.normed, p.update = resize(p.normed, len(p.hidden)), resize(p.update, len(p.hidden))
	p.computeRopeAngles()
	p.planned = false
}

func (p *pass) embed(spans []sched.Span) {
	rows := p.hidden
	for _, span := range spans {
		for _, id := range span.Tokens {
			p.matrix(p.Embedding).Row(rows, int(id), p.EmbeddingScale)
			rows = rows[p.Hidden:]
		}
	}
	if p.PerLayer != nil {
		p.embedPerLayer(spans)
	}
}

func (p *pass) layer(i int) {
	layer := &p.Layers[i]
	p.norm(len(p.tokens), p.normed, p.hidden, p.vector(layer.MixerNorm))
	if layer.Attention != nil {
		p.attend(i)
	} else {
		p.runDeltaNet(i)
	}
	p.addUpdate(layer.AfterMixerNorm, p.ResidualScale)

	p.norm(len(p.tokens), p.normed, p.hidden, p.vector(layer.FeedForwardNorm))
	if layer.MoE == nil {
		p.mlp(layer.MLP, p.update, p.normed)
	} else {
		p.mixExperts(layer)
	}
	p.addUpdate(layer.AfterFeedForwardNorm, p.ResidualScale)

	if layer.PerLayer != nil {
		p.addLayerInput(i)
	}
	if scale := p.vector(layer.Scale); scale != nil {
		p.set.Scale(p.hidden[:len(p.tokens)*p.Hidden], scale[0])
	}
}

func (p *pass) addUpdate(norm model.Vector, scale float32) {
	if norm.Name != "" {
		p.norm(len(p.tokens), p.update, p.update, p.vector(norm))
	}
	p.add(len(p.tokens), p.Hidden, p.hidden, p.update, scale)
}

// dropUnwanted removes the tokens whose logits are not wanted, once the given layer is the last that writes to the
// cache. It compacts the pass's buffers, and also the caller's rows, which have the given width.
func (p *pass) dropUnwanted(layer int, rows []float32, width int) {
	if layer != p.lastKVLayer {
		return
	}
	kept, inputs := 0, len(p.layerInputs)/batch
	for i, t := range p.tokens {
		if t.wanted {
			copy(row(p.hidden, kept, p.Hidden), row(p.hidden, i, p.Hidden))
			copy(row(p.layerInputs, kept, inputs), row(p.layerInputs, i, inputs))
			copy(row(rows, kept, width), row(rows, i, width))
			p.tokens[kept], kept = t, kept+1
		}
	}
	if kept < len(p.tokens) {
		p.tokens, p.planned = p.tokens[:kept], false
		if layer < len(p.Layers)-1 {
			p.computeRopeAngles()
		}
	}
}

func (p *pass) head(logits []float32) {
	p.norm(len(p.tokens), p.normed, p.hidden, p.vector(p.FinalNorm))
	if p.LogitDivisor != 1 {
		p.set.Scale(p.normed[:len(p.tokens)*p.Hidden], 1/p.LogitDivisor)
	}
	p.multiply(len(p.tokens), p.normed, output{p.matrix(p.Head), logits})
	if p.LogitCap != 0 {
		p.cap(len(p.tokens), p.Vocab, logits, p.LogitCap)
	}
}
