package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// pass is a forward pass over a batch of tokens. It keeps its buffers and its jobs, so that a step allocates nothing.
type pass struct {
	*arch.Model
	operations
	weights weights
	cache   *cache

	tokens []token
	// Each has a row for each token: the residual stream, a block's input, and its output.
	hidden, normed, update []float32
	selfAttention
	feedForward
}

type token struct {
	seq      sched.Seq
	position int
	// wanted asks for its logits.
	wanted bool
}

func newPass(m *arch.Model, set *kernel.Set, threads *team.Team) *pass {
	p := &pass{Model: m, operations: newOperations(set, threads, m.NormEpsilon)}
	p.allocateAttention()
	return p
}

func (p *pass) matrix(l arch.Linear) *kernel.Matrix { return p.weights.matrices[l.Name] }

// begin takes spans that the cache has made room for.
func (p *pass) begin(spans []sched.Span) {
	p.tokens, p.hidden = p.tokens[:0], resize(p.hidden, batch*p.Hidden)
	for _, span := range spans {
		first := p.cache.Len(span.Seq) - len(span.Tokens)
		for i := range span.Tokens {
			p.tokens = append(p.tokens, token{span.Seq, first + i, i >= len(span.Tokens)-span.Rows})
		}
	}
	p.normed, p.update = resize(p.normed, len(p.hidden)), resize(p.update, len(p.hidden))
	p.findAngles()
}

func (p *pass) embed(spans []sched.Span) {
	rows := p.hidden
	for _, span := range spans {
		for _, id := range span.Tokens {
			p.matrix(p.Embedding).Row(rows, int(id), p.EmbeddingScale)
			rows = rows[p.Hidden:]
		}
	}
}

func (p *pass) layer(i int) {
	layer := &p.Layers[i]
	p.norm(len(p.tokens), p.normed, p.hidden, p.weights.norms[layer.AttentionNorm])
	p.remember(i)
	if i == len(p.Layers)-1 {
		// The other tokens have left all that they ever will, in the cache.
		p.keepWanted()
	}
	p.attend(i)
	p.addUpdate(layer.AfterAttentionNorm)

	p.norm(len(p.tokens), p.normed, p.hidden, p.weights.norms[layer.FeedForwardNorm])
	if layer.Router == nil {
		p.mlp(&layer.Experts[0], len(p.tokens), p.update, p.normed)
	} else {
		p.mixExperts(layer)
	}
	p.addUpdate(layer.AfterFeedForwardNorm)
}

func (p *pass) addUpdate(norm string) {
	if norm != "" {
		p.norm(len(p.tokens), p.update, p.update, p.weights.norms[norm])
	}
	size := len(p.tokens) * p.Hidden
	p.set.Add(p.hidden[:size], p.update, 1)
}

func (p *pass) keepWanted() {
	kept, width := 0, p.Heads*p.HeadSize
	for i, t := range p.tokens {
		if t.wanted {
			copy(row(p.hidden, kept, p.Hidden), row(p.hidden, i, p.Hidden))
			copy(row(p.queries, kept, width), row(p.queries, i, width))
			p.tokens[kept], kept = t, kept+1
		}
	}
	p.tokens = p.tokens[:kept]
}

func (p *pass) head(logits []float32) {
	p.norm(len(p.tokens), p.normed, p.hidden, p.weights.norms[p.FinalNorm])
	p.multiply(len(p.tokens), p.normed, output{p.matrix(p.Head), logits})
}
