package checkpoint

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
)

// Experts matches the names of the tensors of routed experts, in Go's syntax and in libllama's.
const Experts = `\.ffn_(up|down|gate|gate_up)_(ch)?exps`

// maxLayers is twice what libllama loads.
const maxLayers = 1024

var (
	blockTensor  = regexp.MustCompile(`^blk\.(\d+)\.`)
	expertTensor = regexp.MustCompile(Experts)
)

// sizes sorts the tensors by where libllama puts them.
func (f *ggufFile) sizes(arch string, vocab int) offload.Model {
	key := func(name string) int { return f.count(arch + "." + name) }
	m := offload.Model{Layers: make([]offload.Layer, min(key("block_count"), maxLayers)), Width: key("embedding_length"), Vocab: vocab}
	heads, feedForward := f.perLayer(arch+".attention.head_count", len(m.Layers)), f.perLayer(arch+".feed_forward_length", len(m.Layers))
	for i, bytes := range f.kvBytes(arch) {
		m.Layers[i].KV = bytes
		m.Heads, m.FeedForward = max(m.Heads, heads[i].Or(0)), max(m.FeedForward, feedForward[i].Or(0))
	}
	// Each of a token's experts has an output of the full width.
	routed := float64(key("expert_used_count")) * float64(cmp.Or(key("expert_feed_forward_length"), m.FeedForward)+m.Width)
	m.FeedForward = max(m.FeedForward, int(min(routed, math.MaxInt32)), 2*key("ssm.inner_size"))
	inner, state := float64(key("ssm.inner_size")), float64(key("ssm.state_size"))
	stateBytes := int64(min(4*(inner*state+float64(key("ssm.conv_kernel"))*(inner+2*float64(key("ssm.group_count"))*state)), math.MaxInt32))

	for name, bytes := range f.tensorBytes {
		block := len(m.Layers)
		if match := blockTensor.FindStringSubmatch(name); match != nil {
			block, _ = strconv.Atoi(match[1]) // One that overflows is the largest int.
		}
		switch {
		case block < len(m.Layers):
			l := &m.Layers[block]
			if m.Widest = max(m.Widest, bytes); expertTensor.MatchString(name) {
				l.Experts += bytes
			} else if l.Weights += bytes; strings.Contains(name, ".ssm_") {
				l.State = stateBytes
			}
		case strings.HasSuffix(name, "_embd.weight"):
			m.Input += bytes
		default:
			m.Output += bytes
		}
	}
	if _, own := f.tensorBytes["output.weight"]; !own {
		m.Output += f.tensorBytes["token_embd.weight"]
	}
	return m
}
