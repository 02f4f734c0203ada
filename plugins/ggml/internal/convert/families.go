package convert

import (
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/model"
)

func (d *decoder) mistral() {
	// libllama runs it without the window, which is right for a context that fits in one. Other families are refused for
	// that, but Mistral's GGUF files are widely used this way.
	if a := d.sliding(); a != nil {
		d.Context = min(d.Context, a.Window)
	}
	if slices.Contains([]string{"Mistral3ForConditionalGeneration", "mistral3"}, d.folder.Architecture) {
		d.name = "mistral3"
	}
}

func (d *decoder) ministral3() {
	if r := d.m.Ropes[0].Config; r.QueryGrowth != 0 {
		d.meta["attention.temperature_scale"] = float32(r.QueryGrowth)
		d.meta[originalContextKey] = uint32(r.OriginalContext)
	}
}

func (d *decoder) granite() {
	d.meta["attention.scale"] = d.attention.Scale
	d.meta["embedding_scale"] = d.m.EmbeddingScale
	d.meta["residual_scale"] = d.m.ResidualScale
	d.meta["logit_scale"] = d.m.LogitDivisor
	if d.experts != nil {
		d.meta["feed_forward_length"] = d.meta["expert_feed_forward_length"]
	}
	// The two architectures share a graph, but only granite reads the key that turns RoPE off.
	if d.attention.Rope == model.NoRope {
		d.name, d.meta["rope.scaling.finetuned"] = "granite", false
	} else if d.experts != nil {
		d.name = "granitemoe"
	}
}

func (d *decoder) smolLM3() {
	for i, l := range d.m.Layers {
		d.refuseIf((l.Attention.Rope == model.NoRope) != ((i+1)%4 == 0), "no_rope_layers that are not every fourth")
	}
}

func dense(l *model.Layer) bool { return l.MoE == nil }

func (d *decoder) qwen3MoE() {
	d.refuseIf(d.any(dense), "layers that have no experts (mlp_only_layers, decoder_sparse_step)")
	d.refuseIf(d.experts != nil && !d.experts.Normalize, "norm_topk_prob off")
}

func (d *decoder) qwen35() {
	recurrent := layers(d, func(l *model.Layer) bool { return l.DeltaNet != nil })
	i := slices.Index(recurrent, true)
	if d.refuseIf(i < 0, "layer_types without linear_attention"); i < 0 {
		return
	}
	n := d.m.Layers[i].DeltaNet
	d.refuseIf(n.KeySize != n.ValueSize, "a linear_value_head_dim other than linear_key_head_dim")
	d.refuseIf(n.Convolution.Taps < 2, "a linear_conv_kernel_dim of 1")
	// libllama also uses this epsilon to normalize queries and keys.
	d.refuseIf(d.m.NormEpsilon != model.UnitEpsilon, "an rms_norm_eps other than %g", model.UnitEpsilon)
	d.meta[recurrentKey] = recurrent
	d.meta["ssm.conv_kernel"] = uint32(n.Convolution.Taps)
	d.meta["ssm.state_size"] = uint32(n.KeySize)
	d.meta["ssm.group_count"] = uint32(n.KeyHeads)
	d.meta["ssm.time_step_rank"] = uint32(n.ValueHeads)
	d.meta["ssm.inner_size"] = uint32(n.ValueHeads * n.ValueSize)
	d.addSections()
}

func (d *decoder) gemma3() {
	// libllama infers the 27B model's query_pre_attn_scalar from its depth. Any other value is folded into the queries' norms.
	scalar := d.attention.HeadSize
	if len(d.m.Layers) == 62 {
		scalar = d.m.Hidden / d.attention.Heads
	}
	d.queryScale = d.attention.Scale / float32(1/math.Sqrt(float64(scalar)))
}

func (d *decoder) gemma4() {
	local, stores := d.sliding(), layers(d, func(l *model.Layer) bool { return l.Attention.HasOwnKV() })
	if d.refuseIf(local == nil, "layer_types without sliding_attention"); local == nil {
		return
	}
	owners := slices.Index(append(stores, false), false)
	for _, l := range d.m.Layers[owners:] {
		reads := owners - 1
		if hasWindow(&l) {
			reads--
		}
		d.refuseIf(l.Attention.CacheLayer != reads || owners < 2, "num_kv_shared_layers that do not follow a sliding layer and then a full one")
	}
	d.meta["final_logit_softcapping"] = d.m.LogitCap // Absent, it would be 30.
	d.meta["attention.shared_kv_layers"] = uint32(len(stores) - owners)
	d.meta["attention.sliding_window_pattern"] = layers(d, hasWindow)
	d.meta["attention.key_length_swa"] = uint32(local.HeadSize)
	d.meta["attention.value_length_swa"] = uint32(local.HeadSize)
	d.meta["rope.dimension_count_swa"] = uint32(local.HeadSize)
	d.meta["embedding_length_per_layer_input"] = uint32(0)
	if p := d.m.PerLayer; p != nil {
		d.refuseIf(p.Embedding.Out != d.m.Vocab, "a vocab_size_per_layer_input other than vocab_size")
		d.meta["embedding_length_per_layer_input"] = uint32(p.Width)
	}
}

func (d *decoder) glm4MoE() {
	e := d.experts
	if d.refuseIf(e == nil, "no layer of experts (first_k_dense_replace)"); e == nil {
		return
	}
	const sigmoid = uint32(2)
	first, last := d.m.Layers[0], d.m.Layers[len(d.m.Layers)-1]
	d.meta["feed_forward_length"] = uint32(first.MLP.Up.Out)
	d.meta["leading_dense_block_count"] = uint32(slices.Index(layers(d, dense), false))
	d.meta["expert_shared_count"] = uint32(last.MLP.Up.Out / e.Experts[0].Up.Out)
	d.meta["expert_gating_func"] = sigmoid
	d.meta["expert_weights_norm"] = e.Normalize
	d.meta["expert_weights_scale"] = e.Scale
}

func (d *decoder) gptOSS() {
	d.refuseIf(d.sliding() == nil, "layer_types without sliding_attention")
	d.refuseIf(!d.attention.Output.Bias, "attention_bias off")
	d.refuseIf(d.m.Tied, "tie_word_embeddings")
}
