package cpu

import (
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
	"github.com/tacho/tacho/plugins/internal/model"
)

type feedForward struct {
	gates, ups []float32
	// shared is the shared expert's output, and sharedGates has a number for each token.
	shared, sharedGates []float32

	// routingWeights has each token's weight for each expert, which is 0 for most. routerLogits has the same shape.
	routingWeights, routerLogits []float32
	// routed lists the tokens sent to each expert, expert after expert. outputs has a row for each entry.
	routed  []int
	outputs []float32
	// chosen has the experts that some token goes to.
	chosen  []chosenExpert
	routing routing
}

// chosenExpert is an expert whose tokens are routed[from:to].
type chosenExpert struct{ index, from, to int }

func (p *pass) mlp(mlp *model.MLP, dst, x []float32) {
	rows := len(p.tokens)
	p.gates, p.ups = resize(p.gates, batch*mlp.Gate.Out), resize(p.ups, batch*mlp.Up.Out)
	p.multiply(rows, x, output{p.matrix(mlp.Gate), p.gates}, output{p.matrix(mlp.Up), p.ups})
	p.gate(rows, mlp.Gate.Out, p.gates, p.ups, p.Activation)
	if p.observe != nil {
		p.observe(p.matrix(mlp.Down), p.gates[:rows*mlp.Down.In]) // An observer has no use for the layer's output.
		return
	}
	p.multiply(rows, p.gates, output{p.matrix(mlp.Down), dst})
}

// mixExperts computes the sum of the routed experts and the shared expert into p.update.
func (p *pass) mixExperts(layer *model.Layer) {
	moe, rows := layer.MoE, len(p.tokens)
	if layer.MLP != nil {
		p.shared, p.sharedGates = resize(p.shared, batch*p.Hidden), resize(p.sharedGates, batch)
		p.mlp(layer.MLP, p.shared, p.normed)
		p.multiply(rows, p.normed, output{p.matrix(moe.SharedGate), p.sharedGates})
	}
	normIf := func(norm model.Vector, dst, x []float32) {
		if norm.Name != "" {
			p.norm(rows, dst, x, p.vector(norm))
		}
	}
	normIf(moe.RouterNorm, p.normed, p.hidden)
	p.chooseExperts(moe)
	normIf(moe.ExpertNorm, p.normed, p.hidden)
	p.runExperts(moe)
	normIf(moe.AfterExpertNorm, p.update, p.update)
	normIf(moe.AfterSharedNorm, p.shared, p.shared)
	for i := 0; layer.MLP != nil && i < rows; i++ {
		weight := float32(1)
		if moe.SharedGate.Name != "" {
			weight = sigmoid(p.sharedGates[i])
		}
		p.set.Add(row(p.update, i, p.Hidden), row(p.shared, i, p.Hidden), weight)
	}
}

// runExperts computes all the chosen experts in one job, so that the threads synchronize no more often than in a dense layer.
func (p *pass) runExperts(moe *model.MoE) {
	if p.observe != nil {
		p.observe(p.matrix(moe.Experts[0].Gate), p.normed[:len(p.tokens)*p.Hidden])
		return
	}
	most, width, experts := batch*moe.Active, moe.Experts[0].Gate.Out, p.weights.experts[moe]
	p.gates, p.ups, p.outputs = resize(p.gates, most*width), resize(p.ups, most*width), resize(p.outputs, most*p.Hidden)
	for _, e := range p.chosen {
		for _, out := range [...]output{{experts[e.index].gate, p.gates}, {experts[e.index].up, p.ups}} {
			p.queue(out.matrix, e.to-e.from, func(i int) matmul.Row {
				return matmul.Row{In: row(p.normed, p.routed[e.from+i], p.Hidden), Out: row(out.y, e.from+i, width)}
			})
		}
	}
	p.multiplyQueued()
	p.gate(len(p.routed), width, p.gates, p.ups, p.Activation)
	for _, e := range p.chosen {
		p.queue(experts[e.index].down, e.to-e.from, func(i int) matmul.Row {
			return matmul.Row{In: row(p.gates, e.from+i, width), Out: row(p.outputs, e.from+i, p.Hidden)}
		})
	}
	p.multiplyQueued()
	p.team.Run(len(p.tokens), (*mixJob)(p))
}

func (p *pass) chooseExperts(moe *model.MoE) {
	experts := len(moe.Experts)
	p.routingWeights, p.routerLogits = resize(p.routingWeights, batch*experts)[:len(p.tokens)*experts], resize(p.routerLogits, batch*experts)
	p.multiply(len(p.tokens), p.normed, output{p.matrix(moe.Router), p.routerLogits})
	p.routing = routing{moe, p.routingWeights, p.routerLogits, p.vector(moe.ChoiceBias), p.vector(moe.ExpertScales)}
	p.team.Run(len(p.tokens), &p.routing)
	p.routed, p.chosen = p.routed[:0], p.chosen[:0]
	for expert := range experts {
		from := len(p.routed)
		for i := range p.tokens {
			if p.routingWeights[i*experts+expert] != 0 {
				p.routed = append(p.routed, i)
			}
		}
		if len(p.routed) > from {
			p.chosen = append(p.chosen, chosenExpert{expert, from, len(p.routed)})
		}
	}
}

type routing struct {
	moe                                              *model.MoE
	routingWeights, routerLogits, choiceBias, scales []float32
}

func (r *routing) Do(token, _ int) {
	experts := len(r.moe.Experts)
	route(row(r.routingWeights, token, experts), row(r.routerLogits, token, experts), r.moe, r.choiceBias, r.scales)
}

type mixJob pass

// Do sets a token's update to the weighted sum of its experts' outputs, in the order of the experts.
func (p *mixJob) Do(token, _ int) {
	update, routingWeights := row(p.update, token, p.Hidden), row(p.routingWeights, token, len(p.routingWeights)/len(p.tokens))
	clear(update)
	for _, e := range p.chosen {
		if weight := routingWeights[e.index]; weight != 0 {
			at, _ := slices.BinarySearch(p.routed[e.from:e.to], token)
			p.set.Add(update, row(p.outputs, e.from+at, p.Hidden), weight)
		}
	}
}

// route turns a router's logits into the routing weights of the active experts. It overwrites logits. choiceBias and
// scales may be nil.
func route(routingWeights, logits []float32, moe *model.MoE, choiceBias, scales []float32) {
	scores := routingWeights
	if moe.Sigmoid {
		for i, logit := range logits {
			scores[i] = sigmoid(logit)
		}
	} else {
		softmax(scores, logits)
	}
	ranks := logits
	copy(ranks, scores)
	for i, bias := range choiceBias {
		ranks[i] += bias
	}
	taken, sum := float32(math.Inf(-1)), float32(0)
	for range moe.Active {
		i := argmax(ranks)
		ranks[i], sum = taken, sum+scores[i]
	}
	factor := moe.Scale
	if moe.Normalize {
		factor /= sum + 1e-20
	}
	for i, rank := range ranks {
		switch {
		case rank != taken:
			routingWeights[i] = 0
		case scales != nil:
			routingWeights[i] *= factor * scales[i]
		default:
			routingWeights[i] *= factor
		}
	}
}

func softmax(dst, logits []float32) {
	most, sum := logits[argmax(logits)], float32(0)
	for i, logit := range logits {
		dst[i] = float32(math.Exp(float64(logit - most)))
		sum += dst[i]
	}
	for i := range dst {
		dst[i] /= sum
	}
}

func argmax(values []float32) (best int) {
	for i, value := range values {
		if value > values[best] {
			best = i
		}
	}
	return best
}
