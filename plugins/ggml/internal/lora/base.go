package lora

import (
	"fmt"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
)

// base holds what converting an adapter needs to know of the base model. That may be any GGUF file, so there is no
// config.json to read.
type base struct {
	arch           string
	heads, kvHeads int
	experts        bool
	// These are a DeltaNet's.
	keyHeads, valueHeads, stateSize int
}

// known reports whether the architecture's matrices keep their meaning in GGUF, but for the orders below.
func (b base) known() bool {
	_, converts := convert.Interleaves(b.arch)
	return converts || b.arch == "gemma" || b.arch == "gemma2"
}

// modules maps transformers' module names to GGUF's.
var modules = map[string]string{
	"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.qkv_proj": "attn_qkv",
	"self_attn.o_proj": "attn_output",

	"linear_attn.in_proj_qkv": "attn_qkv", "linear_attn.in_proj_z": "attn_gate", "linear_attn.in_proj_a": "ssm_alpha",
	"linear_attn.in_proj_b": "ssm_beta", "linear_attn.out_proj": "ssm_out",

	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.gate_up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
	"per_layer_input_gate": "inp_gate", "per_layer_projection": "proj",

	"mlp.gate": "ffn_gate_inp", "mlp.router": "ffn_gate_inp", "router.proj": "ffn_gate_inp", "block_sparse_moe.router.layer": "ffn_gate_inp",
	"mlp.shared_expert_gate": "ffn_gate_inp_shexp",

	"mlp.shared_expert.gate_proj": "ffn_gate_shexp", "mlp.shared_expert.up_proj": "ffn_up_shexp", "mlp.shared_expert.down_proj": "ffn_down_shexp",
	"mlp.shared_experts.gate_proj": "ffn_gate_shexp", "mlp.shared_experts.up_proj": "ffn_up_shexp", "mlp.shared_experts.down_proj": "ffn_down_shexp",
}

// matrices returns the GGUF matrices that a module's rows go to, in order. It returns nil for a module that takes no adapter.
func (b base) matrices(module string) []string {
	var shared string
	if b.experts {
		shared = "_shexp"
	}
	switch name, ok := modules[module]; {
	case ok:
		return []string{name}
	case module == "shared_mlp.input_linear":
		return []string{"ffn_gate" + shared, "ffn_up" + shared}
	case module == "shared_mlp.output_linear":
		return []string{"ffn_down" + shared}
	}
	return nil
}

// outputs is the order of a matrix's rows.
func (b base) outputs(matrix string, rows int) (convert.Order, error) {
	interleaved, _ := convert.Interleaves(b.arch)
	switch heads := map[string]int{"attn_q": b.heads, "attn_k": b.kvHeads}[matrix]; {
	case heads > 0 && interleaved && rows%(2*heads) != 0:
		return nil, fmt.Errorf("%d rows, which do not fit this model's %d heads", rows, heads)
	case heads > 0 && interleaved:
		return convert.Interleaved(rows / heads), nil
	case matrix == "attn_qkv" && b.valueHeads > 0:
		return b.tiled(rows, b.stateSize, 2*b.keyHeads*b.stateSize)
	case matrix == "attn_gate":
		return b.tiled(rows, b.stateSize, 0)
	case matrix == "ssm_alpha", matrix == "ssm_beta":
		return b.tiled(rows, 1, 0)
	}
	return nil, nil
}

// inputs is the order of a matrix's columns.
func (b base) inputs(matrix string, columns int) (convert.Order, error) {
	if matrix == "ssm_out" {
		return b.tiled(columns, b.stateSize, 0)
	}
	return nil, nil
}

func (b base) tiled(length, size, first int) (convert.Order, error) {
	if min(b.keyHeads, size) < 1 || b.valueHeads%b.keyHeads != 0 || length != first+b.valueHeads*size {
		return nil, fmt.Errorf("a side of %d, which does not fit this model's %d value heads", length, b.valueHeads)
	}
	return convert.Tiled(b.keyHeads, b.valueHeads, size, first), nil
}
