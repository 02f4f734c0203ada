package graphhook

import (
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
)

//go:generate go run ./generate

// These are the indices of a Gated DeltaNet's sources. All but the state have a row for each head, token and sequence.
const (
	deltaQueries = iota
	deltaKeys
	deltaValues
	deltaGates
	deltaStrengths
	deltaState
	deltaSources
)

// deltaRows is how many rows of a head's state are taken through all the tokens together, so that they stay in the L1 cache.
const deltaRows = 32

// claimDelta takes a delta rule with one gate for each head. ggml's calls a function for each row of the state, three
// times a token, which is a quarter of a small model's step with drafts.
func (h *Hook) claimDelta(node *tensor) bool {
	unfit := func(t *tensor) bool { return t == nil || t.kind != llama.GGMLTypeF32 || t.stride[0] != 4 }
	if !node.usesOnly(deltaSources, 1) || slices.ContainsFunc(node.sources[:deltaSources], unfit) {
		return false
	}
	size := node.sources[deltaValues].size[0]
	if size%8 != 0 || node.sources[deltaKeys].size[0] != size || node.sources[deltaGates].size[0] != 1 {
		return false
	}
	node.makeCustom(h)
	return true
}

// deltaJob has a task for each head of each sequence. Each row of a state learns one of the head's values:
//
//	change = strength × (value − decay × row·key)
//	row    = decay × row + change × key
//	out    = scale × row·query
//
// A node holds the outputs, and then the states after each of the last tokens, the newest first.
type deltaJob struct{ node *tensor }

func (h *Hook) applyDelta(node *tensor) {
	h.delta.node = node
	values := node.sources[deltaValues]
	h.team.Run(values.size[1]*values.size[3], &h.delta)
}

func (d *deltaJob) Do(task, _ int) {
	in, kept := &d.node.sources, int(d.node.original().params[0])
	shape := in[deltaValues].size
	size, heads, tokens, sequences := shape[0], shape[1], shape[2], shape[3]
	head, sequence := task%heads, task/heads
	at := func(source, token, element int) *float32 {
		t := in[source]
		return (*float32)(unsafe.Add(t.data, 4*element+head%t.size[1]*t.stride[1]+token*t.stride[2]+sequence*t.size[3]/sequences*t.stride[3]))
	}
	result := unsafe.Slice((*float32)(d.node.data), d.node.size[0]*d.node.size[1])
	states, scale := result[size*heads*tokens*sequences:], float32(1/math.Sqrt(float64(size)))
	for row := 0; row < size; row += deltaRows {
		state := in[deltaState]
		from := (*float32)(unsafe.Add(state.data, row*state.stride[1]+head*state.stride[2]+sequence*state.stride[3]))
		for token := range tokens {
			to := &states[((min(tokens-1-token, kept-1)*sequences*heads+task)*size+row)*size]
			out := &result[((sequence*tokens+token)*heads+head)*size+row]
			decay := float32(math.Exp(float64(*at(deltaGates, token, 0))))
			deltaRule(from, to, at(deltaKeys, token, 0), at(deltaQueries, token, 0), at(deltaValues, token, row), out,
				min(deltaRows, size-row), size, decay, *at(deltaStrengths, token, 0), scale)
			from = to
		}
	}
}

// deltaNode builds a delta rule node with random inputs, two sequences, and two value heads for each key head.
func (w *workspace) deltaNode(size, tokens, kept int) *tensor {
	single := noise()
	floats := func(size [4]int, scale, offset float32) *tensor {
		return input(w, llama.GGMLTypeF32, size, func(i int) float32 { return scale*single(i) + offset })
	}
	keys, gates := [4]int{size, 2, tokens, 2}, [4]int{1, 4, tokens, 2}
	in := [10]*tensor{
		floats(keys, 1, 0), floats(keys, 0.2, 0), floats([4]int{size, 4, tokens, 2}, 1, 0),
		floats(gates, 0.5, -0.5), floats(gates, 0.5, 0.5), floats([4]int{size, size, 4, 2}, 1, 0),
	}
	if node := ggml.delta(w.context, in[0], in[1], in[2], in[3], in[4], in[5], kept); node.sources == in {
		return node
	}
	return nil
}

func (w *workspace) compareDelta() error {
	node := w.deltaNode(16, 3, 3)
	if node == nil {
		return errors.New("the sources of a delta rule are laid out differently")
	}
	opDelta = node.op
	return w.compare("a delta rule", w.hook.claimDelta, node)
}
