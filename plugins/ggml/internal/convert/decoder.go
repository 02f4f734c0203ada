package convert

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// libllama aborts on more.
const (
	maxLayers  = 512
	maxExperts = 1024
)

// decoder plans the file of a model that generates text.
type decoder struct {
	*Plan
	architecture
	m *model.Model
	// attention and experts come from the last layer that has each. experts is nil in a dense model.
	attention *model.Attention
	experts   *model.MoE
	// queryScale multiplies the weights of the queries' norms.
	queryScale float32
	// refusal is the first setting found that libllama would compute differently.
	refusal error
}

func planDecoder(f *hf.Folder, m *model.Model) (*Plan, error) {
	arch, known := architectures[m.Family]
	if !known {
		return nil, hf.Unsupported(f.Path(hf.ConfigFile), "the family %s does not convert to GGUF", f.Architecture)
	}
	d := &decoder{Plan: &Plan{folder: f, model: m, Context: m.TrainedContext, VocabSize: m.Vocab}, architecture: arch, m: m, queryScale: 1}
	for _, l := range m.Layers {
		d.attention, d.experts = cmp.Or(l.Attention, d.attention), cmp.Or(l.MoE, d.experts)
	}
	if d.refuseIf(d.attention == nil, "layer_types without attention"); d.refusal != nil {
		return nil, d.refusal
	}
	d.addSizes()
	d.addExperts()
	if arch.adapt != nil {
		arch.adapt(d)
	}
	d.check()
	d.addWindows()
	d.addRopes()
	if d.refusal != nil {
		return nil, d.refusal
	}
	d.Arch, d.meta["context_length"] = d.name, uint32(d.Context)
	d.addTensors = d.nameTensors
	d.addTensors()
	return d.Plan, nil
}

// refuseIf refuses the model if the condition holds. setting describes what libllama would ignore or override.
func (d *decoder) refuseIf(condition bool, setting string, args ...any) {
	if condition && d.refusal == nil {
		d.refusal = hf.Unsupported(d.folder.Path(hf.ConfigFile), "llama.cpp does not run %s with %s", d.m.Family, fmt.Sprintf(setting, args...))
	}
}

// layers maps a function over the model's layers.
func layers[T any](d *decoder, value func(*model.Layer) T) []T {
	values := make([]T, len(d.m.Layers))
	for i := range values {
		values[i] = value(&d.m.Layers[i])
	}
	return values
}

func (d *decoder) any(is func(*model.Layer) bool) bool { return slices.Contains(layers(d, is), true) }

// oneOrEach returns a per-layer key's value: one number if all layers agree, and otherwise the list.
func oneOrEach(values []int32) any {
	if slices.Min(values) == slices.Max(values) {
		return uint32(values[0])
	}
	return values
}

func (d *decoder) addSizes() {
	m, a := d.m, d.attention
	d.meta = gguf.Metadata{
		"vocab_size":                       uint32(m.Vocab),
		"embedding_length":                 uint32(m.Hidden),
		"attention.head_count":             uint32(a.Heads),
		"attention.head_count_kv":          oneOrEach(layers(d, func(l *model.Layer) int32 { return int32(cmp.Or(l.Attention, a).KVHeads) })),
		"attention.key_length":             uint32(a.HeadSize),
		"attention.value_length":           uint32(a.HeadSize),
		"attention.layer_norm_rms_epsilon": m.NormEpsilon,
		"feed_forward_length": oneOrEach(layers(d, func(l *model.Layer) int32 {
			if l.MLP == nil {
				return int32(l.MoE.Experts[0].Up.Out)
			}
			return int32(l.MLP.Up.Out)
		})),
	}
	if m.LogitCap != 0 {
		d.meta["final_logit_softcapping"] = m.LogitCap
	}
}

func (d *decoder) addExperts() {
	e := d.experts
	if e == nil {
		return
	}
	d.refuseIf(len(e.Experts) > maxExperts, "more than %d experts", maxExperts)
	d.meta["expert_count"] = uint32(len(e.Experts))
	d.meta["expert_used_count"] = uint32(e.Active)
	d.meta["expert_feed_forward_length"] = uint32(e.Experts[0].Up.Out)
	if last := &d.m.Layers[len(d.m.Layers)-1]; sharesExpert(last) {
		d.meta["expert_shared_feed_forward_length"] = uint32(last.MLP.Up.Out)
	}
}

// sharesExpert reports whether GGUF calls the layer's MLP a shared expert. Gemma 4's has norms of its own, and is an MLP there.
func sharesExpert(l *model.Layer) bool {
	return l.MLP != nil && l.MoE != nil && l.MoE.AfterSharedNorm.Name == ""
}

func (d *decoder) check() {
	m, a := d.m, d.attention
	d.refuseIf(len(m.Layers) > maxLayers, "more than %d layers", maxLayers)
	d.refuseIf(m.Activation.Kind != d.activation.Kind, "another activation than the family's usual one (hidden_act)")
	d.refuseIf(m.Activation != d.activation, "a swiglu_alpha other than %g or a swiglu_limit other than %g", d.activation.Alpha, d.activation.Limit)
	d.refuseIf(a.Output.Bias && !d.outputBias, "attention_bias")
	d.refuseIf(!d.mlpBias && d.any(func(l *model.Layer) bool { return l.MLP != nil && l.MLP.Up.Bias }), "mlp_bias")
	d.refuseIf(d.square && a.Output.In != m.Hidden, "a head_dim other than hidden_size / num_attention_heads")
}

func hasWindow(l *model.Layer) bool { return l.Attention != nil && l.Attention.Window > 0 }

// sliding returns the attention of a sliding-window layer, or nil. All of a model's windows have the same size.
func (d *decoder) sliding() *model.Attention {
	if i := slices.Index(layers(d, hasWindow), true); i >= 0 {
		return d.m.Layers[i].Attention
	}
	return nil
}

func (d *decoder) addWindows() {
	a := d.sliding()
	if a == nil {
		return
	}
	if d.windowPeriod == 0 {
		d.refuseIf(a.Window < d.Context, "a sliding_window (%d) that is shorter than the context (%d)", a.Window, d.Context)
		return
	}
	d.meta["attention.sliding_window"] = uint32(a.Window)
	pattern := layers(d, hasWindow)
	for i, windowed := range pattern {
		if windowed != ((i+1)%d.windowPeriod != 0) {
			d.meta["attention.sliding_window_pattern"] = pattern
		}
	}
}
