package convert

import (
	"fmt"
	"math"

	"github.com/tacho/tacho/plugins/internal/model"
)

// nameTensors gives each tensor of the description its name in GGUF.
func (d *decoder) nameTensors() {
	d.mappings = nil
	m, all := d.m, names{decoder: d}
	all.linear("token_embd", m.Embedding)
	all.vector("output_norm.weight", m.FinalNorm)
	all.linear("output", m.Head)
	d.last().optional = m.Tied
	if p := m.PerLayer; p != nil {
		all.linear("per_layer_token_embd", p.Embedding)
		all.linear("per_layer_model_proj", p.Projection)
		all.vector("per_layer_proj_norm.weight", p.Norm)
	}
	for i := range m.Layers {
		names{d, fmt.Sprintf("blk.%d.", i)}.layer(&m.Layers[i])
	}
	d.addMTP()
}

// names adds the tensors whose names have one prefix.
type names struct {
	*decoder
	prefix string
}

func (n names) layer(l *model.Layer) {
	n.vector("attn_norm.weight", l.MixerNorm)
	if l.Attention != nil {
		n.attend(l.Attention)
	} else {
		n.deltaNet(l.DeltaNet)
	}
	n.vector("post_attention_norm.weight", l.AfterMixerNorm)

	if n.postAttention {
		n.vector("post_attention_norm.weight", l.FeedForwardNorm)
	} else {
		n.vector("ffn_norm.weight", l.FeedForwardNorm)
	}
	if sharesExpert(l) {
		n.mlp(l.MLP, "_shexp")
	} else if l.MLP != nil {
		n.mlp(l.MLP, "")
	}
	if l.MoE != nil {
		n.moe(l.MoE)
	}
	n.vector("post_ffw_norm.weight", l.AfterFeedForwardNorm)

	if p := l.PerLayer; p != nil {
		n.linear("inp_gate", p.Gate)
		n.linear("proj", p.Down)
		n.vector("post_norm.weight", p.Norm)
	}
	n.vector("layer_output_scale.weight", l.Scale)
}

func (n names) attend(a *model.Attention) {
	if n.fused {
		n.linear("attn_qkv", a.Query, a.Key, a.Value)
	} else {
		var rows Order
		if n.interleaved {
			rows = Interleaved(a.HeadSize)
		}
		n.reordered("attn_q", rows, a.Query)
		n.reordered("attn_k", rows, a.Key)
		n.linear("attn_v", a.Value)
	}
	n.linear("attn_output", a.Output)
	queryNorm := a.QueryNorm
	queryNorm.Scale *= n.queryScale
	n.vector("attn_q_norm.weight", queryNorm)
	n.vector("attn_k_norm.weight", a.KeyNorm)
	n.vector("attn_sinks.weight", a.Sinks)
}

func (n names) deltaNet(d *model.DeltaNet) {
	heads, values := Tiled(d.KeyHeads, d.ValueHeads, 1, 0), Tiled(d.KeyHeads, d.ValueHeads, d.ValueSize, 0)
	channels := Tiled(d.KeyHeads, d.ValueHeads, d.ValueSize, 2*d.KeyHeads*d.KeySize)
	n.reordered("attn_qkv", channels, d.QKV)
	n.reordered("attn_gate", values, d.Z)
	n.reordered("ssm_alpha", heads, d.A)
	n.reordered("ssm_beta", heads, d.B)
	n.linear("ssm_out", d.Output)
	n.last().columns = values
	n.vector("ssm_norm.weight", d.Norm)
	n.vector("ssm_conv1d.weight", d.Convolution)
	n.last().rows, n.last().shape = channels, []int{d.Convolution.Size, d.Convolution.Taps}
	n.vector("ssm_dt.bias", d.DtBias)
	n.last().rows = heads
	n.vector("ssm_a", d.ALog)
	n.last().rows, n.last().value = heads, func(x float32) float32 { return float32(-math.Exp(float64(x))) }
}

func (n names) mlp(m *model.MLP, suffix string) {
	if n.fused {
		n.linear("ffn_up"+suffix, m.Gate, m.Up)
	} else {
		n.linear("ffn_gate"+suffix, m.Gate)
		n.linear("ffn_up"+suffix, m.Up)
	}
	n.linear("ffn_down"+suffix, m.Down)
}

func (n names) moe(e *model.MoE) {
	// The router stays in F32, since rounding it would change the choice of experts.
	first := len(n.mappings)
	n.linear("ffn_gate_inp", e.Router)
	n.mappings[first].keepF32 = true
	if e.SharedGate.Name != "" {
		n.linear("ffn_gate_inp_shexp", e.SharedGate)
		n.last().shape = []int{e.SharedGate.In}
	}
	n.vector("exp_probs_b.bias", e.ChoiceBias)

	var gates, ups, downs, both []model.Linear
	for _, x := range e.Experts {
		gates, ups, downs, both = append(gates, x.Gate), append(ups, x.Up), append(downs, x.Down), append(both, x.Gate, x.Up)
	}
	if n.fusedExperts {
		n.stack("ffn_gate_up_exps", len(e.Experts), both)
	} else {
		n.stack("ffn_gate_exps", len(e.Experts), gates)
		n.stack("ffn_up_exps", len(e.Experts), ups)
	}
	n.stack("ffn_down_exps", len(e.Experts), downs)

	routerNorm := e.RouterNorm
	routerNorm.Scale = 1 // libllama applies this scale itself.
	n.vector("ffn_gate_inp.scale", routerNorm)
	n.vector("ffn_down_exps.scale", e.ExpertScales)
	n.vector("pre_ffw_norm_2.weight", e.ExpertNorm)
	n.vector("post_ffw_norm_1.weight", e.AfterSharedNorm)
	n.vector("post_ffw_norm_2.weight", e.AfterExpertNorm)
}

func (p *Plan) last() *mapping { return &p.mappings[len(p.mappings)-1] }

func (n names) vector(target string, v model.Vector) {
	if v.Name == "" {
		return
	}
	m := mapping{target: n.prefix + target, shape: v.Shape(), sources: []source{{v.Name, v.Shape()}}, keepF32: true}
	if v.Offset != 0 || v.Scale != 1 {
		m.value = func(x float32) float32 { return (x + v.Offset) * v.Scale }
	}
	n.mappings = append(n.mappings, m)
}

// linear adds a matrix that has the rows of all its parts, and its bias.
func (n names) linear(target string, parts ...model.Linear) { n.reordered(target, nil, parts...) }

func (n names) reordered(target string, rows Order, parts ...model.Linear) {
	if parts[0].Name == "" {
		return
	}
	weight := mapping{target: n.prefix + target + ".weight", rows: rows}
	bias := mapping{target: n.prefix + target + ".bias", rows: rows, keepF32: true}
	outputs := 0
	for _, l := range parts {
		weight.sources = append(weight.sources, source{l.Name + ".weight", []int{l.Out, l.In}})
		bias.sources = append(bias.sources, source{l.Name + ".bias", []int{l.Out}})
		outputs += l.Out
	}
	weight.shape, bias.shape = []int{outputs, parts[0].In}, []int{outputs}
	if n.mappings = append(n.mappings, weight); parts[0].Bias {
		n.mappings = append(n.mappings, bias)
	}
}

// stack is linear with a dimension for the experts.
func (n names) stack(target string, experts int, parts []model.Linear) {
	first := len(n.mappings)
	n.linear(target, parts...)
	n.mappings[first].mxfp4 = n.folder.Quantization == model.MXFP4
	for i := first; i < len(n.mappings); i++ {
		m := &n.mappings[i]
		m.shape = append([]int{experts, m.shape[0] / experts}, m.shape[1:]...)
	}
}
