package testmodel

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// The kinds of head that [WithHead] writes.
const (
	// MTPInside is part of the model's file.
	MTPInside = "inside"
	// MTPBeside is the same head, in an mtp- file beside the model. For Gemma 4 it is an assistant.
	MTPBeside = "mtp"
	// EAGLE3 has a vocabulary of its own, and reads the model's first layer twice and then its last.
	EAGLE3 = "eagle3"
	// DFlash has blocks of [DFlashBlock].
	DFlash = "dflash"
)

// DFlashBlock is the block size of a [DFlash] head.
const DFlashBlock = 6

// Change damages or varies a head's file.
type Change struct {
	// Keys are set under the architecture, and Tensors of ones are put in with those shapes.
	Keys    gguf.Metadata
	Tensors map[string][]int
	// Without matches the names of the tensors to leave out.
	Without string
}

// WithHead writes a model with a random draft head. name is a name for [Architecture], "step35", or "llama" for
// [Llama], whose vocabulary all of them get. For a head inside the model it returns the same path twice.
func WithHead(t testing.TB, name, kind string, changes ...Change) (model, head string) {
	t.Helper()
	m := modelForHead(t, name)
	h := m
	switch {
	case kind == EAGLE3:
		h = eagle3(m)
	case kind == DFlash:
		h = dflash(m)
	case m.arch == "gemma4":
		h = assistant(m)
	case kind == MTPBeside:
		h = m.clone()
		h.addMTP()
		h.drop(fmt.Sprintf(`^blk\.[0-%d]\.`, m.size("block_count")-1))
	default:
		m.addMTP()
	}
	for _, c := range changes {
		h.change(c)
	}
	model = m.write(t)
	if h == m {
		return model, model
	}
	head = filepath.Join(filepath.Dir(model), kind+"-"+filepath.Base(model))
	require.NoError(t, os.Rename(h.write(t), head))
	return model, head
}

func modelForHead(t testing.TB, name string) *builder {
	switch name {
	case "step35":
		return step35()
	case "llama":
		return transformer(name)
	}
	b, err := architecture(name)
	requireGenerator(t, err)
	b.useVocabulary()
	delete(b.meta, "glm4moe.rope.dimension_sections") // Only GLM's vision models have M-RoPE sections.
	return b
}

func (b *builder) change(c Change) {
	for key, value := range c.Keys {
		b.meta[b.arch+"."+key] = value
	}
	for name, shape := range c.Tensors {
		b.without(name).fill(name, 1, shape...)
	}
	if c.Without != "" {
		b.drop(c.Without)
	}
}

func (b *builder) drop(pattern string) {
	names := regexp.MustCompile(pattern)
	b.tensors = slices.DeleteFunc(b.tensors, func(t gguf.Tensor) bool { return names.MatchString(t.Name) })
}

func (b *builder) clone() *builder {
	c := *b
	c.meta, c.tensors, c.values = maps.Clone(b.meta), slices.Clone(b.tensors), maps.Clone(b.values)
	return &c
}

func (b *builder) useVocabulary() {
	maps.DeleteFunc(b.meta, func(key string, _ any) bool { return strings.HasPrefix(key, "tokenizer.") })
	maps.Copy(b.meta, vocabulary())
	b.set(map[string]int{"vocab_size": VocabSize})
	b.resize(`^(token_embd|output)\.weight|tid2eid`, 2, VocabSize)
	b.resize(`^output\.bias`, 1, VocabSize)
}

// addMTP appends blocks like the model's last that attends, with the last one's feed-forward part.
func (b *builder) addMTP() {
	blocks, count, width := b.size("block_count"), 1, b.size("embedding_length")
	if b.arch == "step35" || b.arch == "mimo2" {
		count = 3
	}
	has := func(block int, part string) bool {
		return slices.ContainsFunc(b.tensors, func(t gguf.Tensor) bool { return strings.HasPrefix(t.Name, fmt.Sprintf("blk.%d.%s", block, part)) })
	}
	like := blocks - 1
	for has(like, "ssm_") || !has(like, "attn_output") || has(like, "attn_compressor") {
		like--
	}
	for key, value := range b.meta {
		if list := reflect.ValueOf(value); list.Kind() == reflect.Slice && list.Len() == blocks && !strings.Contains(key, ".rope.") {
			for range count {
				list = reflect.Append(list, list.Index(like))
			}
			b.meta[key] = list.Interface()
		}
	}
	b.set(map[string]int{"block_count": blocks + count, "nextn_predict_layers": count})
	for i := blocks; i < blocks+count; i++ {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s", i, part) }
		for _, t := range slices.Clone(b.tensors) {
			from := like
			if strings.Contains(t.Name, ".ffn_") || strings.Contains(t.Name, ".exp_probs") {
				from = blocks - 1
			}
			if part, ok := strings.CutPrefix(t.Name, fmt.Sprintf("blk.%d.", from)); ok {
				b.shuffled(name(part), t)
			}
		}
		b.matrix(name("nextn.eh_proj.weight"), width, 2*width)
		for _, norm := range []string{"enorm", "hnorm", "shared_head_norm"} {
			b.fill(name("nextn."+norm+".weight"), 1, width)
		}
		b.fitMTP(name, width)
	}
}

// fitMTP makes the changes that one architecture's MTP block needs.
func (b *builder) fitMTP(name func(part string) string, width int) {
	b.drop(regexp.QuoteMeta(name("")) + `.*scale$`)
	switch b.arch {
	case "bailingmoe3":
		b.without(name("nextn.shared_head_norm.weight")).fill(name("layer_output_norm.weight"), 1, width)
	case "mimo2":
		rows := 0
		for _, part := range []string{"attn_q", "attn_k", "attn_v"} {
			rows += len(b.values[name(part+".weight")]) / width
			b.without(name(part+".weight"), name(part+".bias"))
		}
		b.matrix(name("attn_qkv.weight"), rows, width)
	case "glm5-next":
		b.drop(regexp.QuoteMeta(name("hc_")))
	case "qwen4exp":
		wide, rank := width*b.size("hyper_connection.count"), b.size("hyper_connection.low_rank")
		b.without(name("nextn.shared_head_norm.weight"), name("nextn.hnorm.weight")).fill(name("nextn.hnorm.weight"), 1, wide)
		b.fill(name("nextn.hc_head_norm.weight"), 1, wide)
		b.matrix(name("nextn.hc_head_down.weight"), rank, wide)
		b.matrix(name("nextn.hc_head_up.weight"), wide, rank)
	case "nemotron_h_moe":
		const experts, feedForward = 2, 64
		b.drop(regexp.QuoteMeta(name("")) + `(ffn_|attn_.*bias)`)
		b.set(map[string]int{"expert_gating_func": 2, "expert_shared_feed_forward_length": feedForward})
		b.set(map[string]int{"expert_count": experts, "expert_used_count": experts, "expert_feed_forward_length": feedForward})
		// The model's own feed-forward block must then have experts too.
		b.drop(`^blk\.2\.ffn_`)
		for _, prefix := range []string{"blk.2.ffn_", name("ffn_")} {
			weight := func() float64 { return b.rng.NormFloat64() / 16 }
			b.matrix(prefix+"gate_inp.weight", experts, width)
			b.fill(strings.TrimSuffix(prefix, "ffn_")+"exp_probs_b.bias", 0, experts)
			b.add(prefix+"up_exps.weight", weight, experts, feedForward, width)
			b.add(prefix+"down_exps.weight", weight, experts, width, feedForward)
			b.matrix(prefix+"up_shexp.weight", feedForward, width)
			b.matrix(prefix+"down_shexp.weight", width, feedForward)
		}
		b.fill(name("post_attention_norm.weight"), 1, width)
	}
}

// shuffled adds a tensor with another's values, in another order.
func (b *builder) shuffled(name string, like gguf.Tensor) {
	values := b.values[like.Name]
	b.add(name, func() float64 { return float64(values[b.rng.IntN(len(values))]) }, slices.Clone(like.Shape)...)
}

// step35 has a full layer and then a window one, as its MTP blocks are.
func step35() *builder {
	const heads, headDim, feedForward = 4, 64, 96
	b := newBuilder("step35", 2)
	b.set(map[string]int{
		"context_length": ArchitectureContext, "feed_forward_length": feedForward, "expert_feed_forward_length": feedForward,
		"attention.head_count": heads, "attention.head_count_kv": 1, "attention.key_length": headDim, "attention.value_length": headDim,
		"attention.sliding_window": ArchitectureWindow,
	})
	b.meta["step35.attention.sliding_window_pattern"] = []bool{false, true}
	for i := range 2 {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		b.fill(name("attn_norm"), 1, width)
		b.fill(name("ffn_norm"), 1, width)
		b.normedBlock(name, heads, headDim, feedForward)
	}
	return b
}

// sideHead begins a head in a file of its own. Its blocks have all but keys and values.
func sideHead(arch string, blocks, width, queried int, headDims ...int) *builder {
	const heads, feedForward = 2, 128
	b := emptyBuilder(arch, vocabulary(), 7)
	b.meta["general.architecture"], b.meta[arch+".attention.layer_norm_rms_epsilon"] = arch, float32(1e-6)
	b.set(map[string]int{
		"context_length": ArchitectureContext, "embedding_length": width, "block_count": blocks, "feed_forward_length": feedForward,
		"attention.head_count": heads, "attention.head_count_kv": 1,
		"attention.key_length": headDims[blocks-1], "attention.value_length": headDims[blocks-1],
	})
	b.fill("output_norm.weight", 1, width)
	for i, headDim := range headDims {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		b.fill(name("attn_norm"), 1, width)
		b.fill(name("ffn_norm"), 1, width)
		b.matrix(name("attn_q"), heads*headDim, queried)
		b.matrix(name("attn_output"), width, heads*headDim)
		b.matrix(name("ffn_gate"), feedForward, width)
		b.matrix(name("ffn_up"), feedForward, width)
		b.matrix(name("ffn_down"), width, feedForward)
	}
	return b
}

func eagle3(model *builder) *builder {
	const headDim, short = 64, 100
	width := model.size("embedding_length")
	b := sideHead("eagle3", 1, width, 2*width, headDim)
	b.set(map[string]int{"target_hidden_size": width})
	b.meta["eagle3.target_layers"] = []int32{0, 0, int32(model.size("block_count") - 1)}
	b.matrix("fc.weight", width, 3*width)
	b.matrix("output.weight", short, width)
	b.fill("blk.0.attn_norm_2.weight", 1, width)
	b.matrix("blk.0.attn_k.weight", headDim, 2*width)
	b.matrix("blk.0.attn_v.weight", headDim, 2*width)
	tokens := make([]int64, short)
	for i := range tokens {
		tokens[i] = int64(3 * i)
	}
	const int64Type = 27
	b.tensors = append(b.tensors, gguf.Tensor{Name: "d2t", Type: int64Type, Shape: []int{short}, Data: func(w io.Writer) error {
		return binary.Write(w, binary.LittleEndian, tokens)
	}})
	return b
}

func dflash(model *builder) *builder {
	const headDim = 64
	width := model.size("embedding_length")
	b := sideHead("dflash", 2, width, width, headDim, headDim)
	b.set(map[string]int{"block_size": DFlashBlock})
	b.meta["dflash.target_layers"], b.meta["tokenizer.ggml.mask_token_id"] = []int32{0, int32(model.size("block_count") - 1)}, uint32(0)
	b.matrix("fc.weight", width, 2*width)
	b.fill("enc.output_norm.weight", 1, width)
	for i := range 2 {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		b.fill(name("attn_q_norm"), 1, headDim)
		b.fill(name("attn_k_norm"), 1, headDim)
		b.matrix(name("attn_k"), headDim, width)
		b.matrix(name("attn_v"), headDim, width)
	}
	return b
}

// assistant is for [gemma4]: it has a window layer and a full one.
func assistant(model *builder) *builder {
	const narrow = 32
	headDims := []int{model.size("attention.key_length_swa"), model.size("attention.key_length")}
	b := sideHead("gemma4-assistant", 2, narrow, narrow, headDims...)
	for key, value := range model.meta {
		if name, _ := strings.CutPrefix(key, "gemma4."); strings.HasPrefix(name, "rope.") || strings.HasSuffix(name, "_swa") {
			b.meta[b.arch+"."+name] = value
		}
	}
	b.set(map[string]int{"embedding_length_out": width, "nextn_predict_layers": 2, "attention.sliding_window": ArchitectureWindow})
	b.change(Change{Keys: gguf.Metadata{"attention.head_count_kv": []int32{2, 1}, "attention.sliding_window_pattern": []bool{true, false}}})
	b.matrix("token_embd.weight", VocabSize, narrow)
	b.matrix("nextn.pre_projection.weight", narrow, 2*width)
	b.matrix("nextn.post_projection.weight", width, narrow)
	b.fill("rope_freqs.weight", 1, headDims[1]/2)
	for i, headDim := range headDims {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		b.fill(name("attn_q_norm"), 0.125, headDim)
		b.fill(name("post_attention_norm"), 1, narrow)
		b.fill(name("post_ffw_norm"), 1, narrow)
		b.fill(name("layer_output_scale"), 0.9, 1)
	}
	return b
}
