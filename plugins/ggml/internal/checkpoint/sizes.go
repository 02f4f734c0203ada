package checkpoint

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
)

// Experts matches the names of the tensors of routed experts, in Go's syntax and in libllama's.
const Experts = `\.ffn_(up|down|gate|gate_up)_(ch)?exps`

// maxLayers is twice what libllama loads.
const maxLayers = 1024

var (
	blockTensor  = regexp.MustCompile(`^blk\.(\d+)\.(.*)`)
	expertTensor = regexp.MustCompile(Experts)
)

// sizes totals the tensors by where libllama places them, and adds each block's caches and state.
func (f *outline) sizes(arch string, vocab int) offload.Model {
	key := func(name string) int { return f.count(arch + "." + name) }
	m := offload.Model{Layers: make([]offload.Layer, min(key("block_count"), maxLayers)), Width: key("embedding_length"), Vocab: vocab}
	heads, feedForward := f.perLayer(arch+".attention.head_count", len(m.Layers)), f.perLayer(arch+".feed_forward_length", len(m.Layers))
	for i := range m.Layers {
		m.Heads, m.FeedForward = max(m.Heads, heads[i].Or(0)), max(m.FeedForward, feedForward[i].Or(0))
	}
	m.Experts, m.ActiveExperts = key("expert_count"), key("expert_used_count")
	// Each of a token's experts has an output of the full width.
	routed := float64(m.ActiveExperts) * float64(cmp.Or(key("expert_feed_forward_length"), m.FeedForward)+m.Width)
	m.FeedForward = max(m.FeedForward, int(min(routed, math.MaxInt32)), 2*key("ssm.inner_size"))

	for name, bytes := range f.tensorBytes {
		addTensor(&m, name, bytes)
	}
	if _, own := f.tensorBytes["output.weight"]; !own {
		m.Output += f.tensorBytes["token_embd.weight"]
	}
	trunk := f.memoryModel(arch, len(m.Layers)).describe(&m)
	clear(m.Layers[trunk:]) // libllama loads MTP blocks only on request.
	return m
}

// Without returns the sizes less those tensors.
func (h Header) Without(tensors []string) offload.Model {
	m := h.Sizes
	m.Layers = slices.Clone(m.Layers)
	for _, name := range tensors {
		addTensor(&m, name, -h.Tensors[name])
	}
	return m
}

// Only returns the sizes of just those tensors, with no caches or states.
func (h Header) Only(tensors []string) offload.Model {
	m := offload.Model{Layers: make([]offload.Layer, len(h.Sizes.Layers)), Experts: h.Sizes.Experts, ActiveExperts: h.Sizes.ActiveExperts}
	for _, name := range tensors {
		// The blocks of an MTP head are empty in Sizes.
		if block, _ := blockOf(name); block >= len(m.Layers) || h.Sizes.Layers[block].Weights > 0 {
			addTensor(&m, name, h.Tensors[name])
		}
	}
	return m
}

func addTensor(m *offload.Model, name string, bytes int64) {
	switch block, _ := blockOf(name); {
	case block < len(m.Layers):
		l := &m.Layers[block]
		if m.LargestTensor = max(m.LargestTensor, bytes); expertTensor.MatchString(name) {
			l.Experts = max(l.Experts+bytes, 0)
		} else {
			l.Weights = max(l.Weights+bytes, 0)
		}
	case strings.HasSuffix(name, "_embd.weight"):
		m.Input += bytes
	default:
		m.Output += bytes
	}
}

// blockOf splits a tensor's name into its block's index and the rest. A tensor outside the blocks gets math.MaxInt.
func blockOf(name string) (block int, part string) {
	match := blockTensor.FindStringSubmatch(name)
	if match == nil {
		return math.MaxInt, name
	}
	block, _ = strconv.Atoi(match[1]) // One that overflows is the largest int too.
	return block, match[2]
}
