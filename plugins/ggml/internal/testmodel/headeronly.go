package testmodel

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// headerOnly builds a model with a real one's sizes in a sparse file, for a load without weights.
type headerOnly struct{ *builder }

func newHeaderOnly(arch string, layers, width, vocab int) headerOnly {
	h := headerOnly{emptyBuilder(arch, vocabulary(), 1)}
	tokens, types := h.meta["tokenizer.ggml.tokens"].([]string), h.meta["tokenizer.ggml.token_type"].([]int32)
	for len(tokens) < vocab {
		tokens, types = append(tokens, fmt.Sprint("t", len(tokens))), append(types, 1)
	}
	h.meta["tokenizer.ggml.tokens"], h.meta["tokenizer.ggml.token_type"], h.meta["tokenizer.ggml.scores"] = tokens, types, make([]float32, vocab)
	h.meta["general.architecture"], h.meta[arch+".attention.layer_norm_rms_epsilon"] = arch, float32(1e-6)
	h.set(map[string]int{"context_length": 262144, "embedding_length": width, "block_count": layers})
	h.shapes("", map[string][]int{"token_embd.weight": {vocab, width}, "output_norm.weight": {width}})
	return h
}

var errHeaderOnly = errors.New("the rest is a hole")

// shapes adds tensors, of which the matrices are in Q4_K.
func (h headerOnly) shapes(prefix string, shapes map[string][]int) {
	for name, shape := range shapes {
		kind := gguf.TensorTypeF32
		if len(shape) > 1 && shape[len(shape)-1]%256 == 0 {
			kind = gguf.TensorTypeQ4K
		}
		h.tensors = append(h.tensors, gguf.Tensor{Name: prefix + name, Type: kind, Shape: shape, Data: func(w io.Writer) error {
			// This pushes the header out of the writer's buffer.
			_, err := w.Write(make([]byte, 2<<20))
			return errors.Join(err, errHeaderOnly)
		}})
	}
}

func (h headerOnly) write(t testing.TB) string {
	f, err := os.Create(filepath.Join(t.TempDir(), h.arch+".gguf"))
	require.NoError(t, err)
	defer f.Close()
	require.ErrorIs(t, gguf.Write(f, h.meta, h.tensors), errHeaderOnly)
	size, err := f.Seek(0, io.SeekCurrent)
	require.NoError(t, err)
	for _, tensor := range h.tensors {
		size += tensor.Info().NumBytes() + 32
	}
	require.NoError(t, f.Truncate(size))
	return f.Name()
}

// HeaderOnlyGemma4 has the sizes of Gemma 4 31B, and no weights.
func HeaderOnlyGemma4(t testing.TB) string {
	const layers, width, feedForward, heads = 60, 5376, 21504, 32
	h := newHeaderOnly("gemma4", layers, width, 262144)
	h.set(map[string]int{
		"feed_forward_length": feedForward, "embedding_length_per_layer_input": 0, "attention.head_count": heads,
		"attention.key_length": 512, "attention.value_length": 512, "attention.key_length_swa": 256, "attention.value_length_swa": 256,
		"attention.sliding_window": 1024, "rope.dimension_count": 512, "rope.dimension_count_swa": 256,
	})
	h.shapes("", map[string][]int{"rope_freqs.weight": {256}})
	var windowed []bool
	var kvHeads []int32
	for i := range layers {
		block, head, kv := fmt.Sprintf("blk.%d.", i), 512, 4
		if i%6 != 5 {
			head, kv = 256, 16
			h.shapes(block, map[string][]int{"attn_v.weight": {kv * head, width}})
		}
		windowed, kvHeads = append(windowed, i%6 != 5), append(kvHeads, int32(kv))
		h.shapes(block, map[string][]int{
			"attn_norm.weight": {width}, "post_attention_norm.weight": {width}, "ffn_norm.weight": {width}, "post_ffw_norm.weight": {width},
			"attn_q_norm.weight": {head}, "attn_k_norm.weight": {head},
			"attn_q.weight": {heads * head, width}, "attn_k.weight": {kv * head, width}, "attn_output.weight": {width, heads * head},
			"ffn_gate.weight": {feedForward, width}, "ffn_up.weight": {feedForward, width}, "ffn_down.weight": {width, feedForward},
		})
	}
	h.meta["gemma4.attention.sliding_window_pattern"], h.meta["gemma4.attention.head_count_kv"] = windowed, kvHeads
	return h.write(t)
}

// HeaderOnlyQwen35 has the sizes of Qwen3.5-27B, and no weights.
func HeaderOnlyQwen35(t testing.TB) string {
	const layers, width, vocab, feedForward, heads, kvHeads, head = 64, 5120, 248320, 17408, 24, 4, 256
	const inner, state, keyHeads, valueHeads, convolved = 6144, 128, 16, 48, 6144 + 2*16*128
	h := newHeaderOnly("qwen35", layers, width, vocab)
	h.set(map[string]int{
		"feed_forward_length": feedForward, "attention.head_count": heads, "attention.head_count_kv": kvHeads,
		"attention.key_length": head, "attention.value_length": head, "rope.dimension_count": 64, "full_attention_interval": 4,
		"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": state, "ssm.group_count": keyHeads, "ssm.time_step_rank": valueHeads,
	})
	h.meta["qwen35.rope.dimension_sections"] = []int32{11, 11, 10, 0}
	h.shapes("", map[string][]int{"output.weight": {vocab, width}})
	for i := range layers {
		block := fmt.Sprintf("blk.%d.", i)
		h.shapes(block, map[string][]int{
			"attn_norm.weight": {width}, "post_attention_norm.weight": {width},
			"ffn_gate.weight": {feedForward, width}, "ffn_up.weight": {feedForward, width}, "ffn_down.weight": {width, feedForward},
		})
		if i%4 == 3 {
			h.shapes(block, map[string][]int{
				"attn_q.weight": {2 * heads * head, width}, "attn_k.weight": {kvHeads * head, width}, "attn_v.weight": {kvHeads * head, width},
				"attn_output.weight": {width, heads * head}, "attn_q_norm.weight": {head}, "attn_k_norm.weight": {head},
			})
			continue
		}
		h.shapes(block, map[string][]int{
			"attn_qkv.weight": {convolved, width}, "attn_gate.weight": {inner, width}, "ssm_out.weight": {width, inner},
			"ssm_alpha.weight": {valueHeads, width}, "ssm_beta.weight": {valueHeads, width}, "ssm_conv1d.weight": {convolved, 4},
			"ssm_a": {valueHeads}, "ssm_dt.bias": {valueHeads}, "ssm_norm.weight": {state},
		})
	}
	return h.write(t)
}
