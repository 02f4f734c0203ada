package cuda

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// setup says how a test loads a model. The zero value has it whole on one card, with a 16-bit cache of 512 tokens.
type setup struct {
	bits, sequences, tokens int
	// cuts has the first layer of each further card.
	cuts, onCPU []int
}

func (s setup) size(m *model.Model) kv.Size {
	size := kv.Size{Sequences: cmp.Or(s.sequences, 8), Tokens: cmp.Or(s.tokens, 512)}
	for _, layer := range m.Layers {
		if layer.Attention != nil {
			size.Window = max(size.Window, layer.Attention.Window)
		}
	}
	return size
}

func (s setup) config(m *model.Model) cpu.Config {
	size := s.size(m)
	return cpu.Config{Kernels: kernel.Portable, Threads: native.NewThreads(1, 1), Sequences: size.Sequences, KVTokens: size.Tokens, Window: size.Window, KVBits: cmp.Or(s.bits, 16)}
}

// placement opens the first card again in place of any that the machine lacks.
func (s setup) placement(m *model.Model) Placement {
	p, first := Placement{OnCPU: s.onCPU}, 0
	for ordinal, end := range append(slices.Clone(s.cuts), len(m.Layers)) {
		if _, err := driver.Describe(ordinal); err != nil {
			ordinal = 0
		}
		p.Stages, first = append(p.Stages, Stage{ordinal, first, end}), end
	}
	return p
}

func inventory(t testing.TB, dir string) *Inventory {
	cudatest.Driver(t)
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	weights, err := c.Weights()
	require.NoError(t, err)
	t.Cleanup(func() { weights.Close() })
	s, err := NewInventory(c.Model, weights)
	require.NoError(t, err)
	return s
}

func loadChecked(t testing.TB, inventory *Inventory, s setup) error {
	m, err := Load(t.Context(), inventory, s.placement(inventory.model), s.config(inventory.model))
	if err == nil {
		m.Close()
	}
	return err
}

func load(t testing.TB, dir string, s setup) *Model {
	inventory := inventory(t, dir)
	m, err := loadUnchecked(t.Context(), inventory, s.placement(inventory.model), s.config(inventory.model))
	require.NoError(t, err)
	t.Cleanup(m.Close)
	require.NoError(t, m.Reserve(s.size(m.Model)))
	return m
}

func loadOnCPU(t testing.TB, dir string, s setup) *cpu.Model {
	inventory := inventory(t, dir)
	m, err := cpu.Load(t.Context(), inventory.model, inventory.stored, s.config(inventory.model))
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

// emulate injects faults into the emulator. On a real GPU it does nothing.
func emulate(t testing.TB, words string) {
	if !cudatest.OnGPU {
		cudatest.Faults(t, words)
	}
}

// slow skips a test that takes too long on the emulator, unless the build tag full is set.
func slow(t testing.TB) {
	if !cudatest.OnGPU && !full {
		t.Skip("the emulator is slow at this; use the build tag full")
	}
}

func requireSummary(t testing.TB, logits []float32, row sched.Row) {
	require.Equal(t, sample.Top(nil, logits, sample.DeviceTopK), row.Top)
	require.InDelta(t, sample.LogSumExp(logits), row.Norm.Or(math.Inf(1)), 1e-4)
}

func step(t testing.TB, m sched.Model, spans ...sched.Span) (all [][]float32) {
	rows, err := m.Step(spans)
	require.NoError(t, err)
	for _, row := range rows {
		logits, err := row.Whole()
		require.NoError(t, err)
		if row.Fetch != nil {
			requireSummary(t, logits, row)
		}
		all = append(all, slices.Clone(logits))
	}
	return all
}

type subject interface {
	sched.Model
	kvcache.Snapshotter
	kvcache.Checkpointer
}

func save(t testing.TB, m subject, s sched.Seq) []byte {
	state := make([]byte, m.StateSize(s))
	require.NoError(t, m.Save(s, state))
	return state
}

func saveCheckpoint(t testing.TB, m subject, s sched.Seq) []byte {
	state := make([]byte, m.CheckpointSize(s))
	require.NoError(t, m.SaveCheckpoint(s, state))
	return state
}

// exercise calls every operation that the scheduler uses on a model, and returns the logits.
func exercise(t testing.TB, m subject, tokens []int32) (rows [][]float32) {
	run := func(spans ...sched.Span) { rows = append(rows, step(t, m, spans...)...) }
	run(sched.Span{Tokens: tokens[:67], Rows: 67})
	checkpoint := saveCheckpoint(t, m, 0)
	for i := 67; i < 69; i++ {
		run(sched.Span{Tokens: tokens[i : i+1], Rows: 1})
	}
	// A draft, of which one token is accepted.
	run(sched.Span{Tokens: tokens[69:73], Rows: 4, Drafts: 3})
	require.Equal(t, 71, m.Truncate(0, 71))
	require.NoError(t, m.Restore(5, 71, save(t, m, 0)))
	run(sched.Span{Tokens: tokens[:1], Rows: 1})

	// The first sequence diverges in the middle of a shared page.
	require.Equal(t, 72, m.Fork(2, 0, 72))
	require.NoError(t, m.RollBack(1, 0, 67, checkpoint))
	require.NoError(t, m.RollBack(0, 0, 67, checkpoint))
	run(sched.Span{Seq: 0, Tokens: tokens[3:6]}, sched.Span{Seq: 1, Tokens: tokens[45:48], Rows: 2},
		sched.Span{Seq: 3, Tokens: tokens[:2], Rows: 1}, sched.Span{Seq: 2, Tokens: tokens[64:65], Rows: 1})
	// One graph serves different sequences.
	for _, pair := range [][2]sched.Seq{{0, 1}, {3, 5}} {
		run(sched.Span{Seq: pair[0], Tokens: tokens[7:8], Rows: 1}, sched.Span{Seq: pair[1], Tokens: tokens[9:10], Rows: 1})
	}
	run(sched.Span{Seq: 4, Tokens: tokens[:1]})
	return rows
}

// distances has the largest difference in each row, in ascending order.
func distances(want, got [][]float32) []float64 {
	all := make([]float64, len(want))
	for i := range want {
		for j := range want[i] {
			all[i] = max(all[i], math.Abs(float64(want[i][j]-got[i][j])))
		}
	}
	slices.Sort(all)
	return all
}

func distance(want, got [][]float32) float64 { return slices.Max(distances(want, got)) }

// changed is a reference's config.json with other values for some keys.
func changed(t testing.TB, name, keys string) []byte {
	var config map[string]any
	require.NoError(t, json.Unmarshal(reference.Named(t, name).Config, &config))
	language, isNested := config["text_config"].(map[string]any)
	if !isNested {
		language = config
	}
	require.NoError(t, json.Unmarshal([]byte("{"+keys+"}"), &language))
	text, err := json.Marshal(config)
	require.NoError(t, err)
	return text
}

func someTokens(t testing.TB) []int32 { return reference.Named(t, "llama").Tokens }

// The quick cases have every kind of layer between them. Rounding may tip a choice of experts, which would reach later
// tokens through another layer, so only a model's last layer has a choice.
func TestLogitsMatchTheCPU(t *testing.T) {
	const one, two, narrow = `"num_hidden_layers": 1`, `"num_hidden_layers": 2`, `"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 100`
	allRates := testmodel.Options{Codebook: exl3.Mul1, Rates: exl3.Mul1.Rates(), HeadRate: exl3.Bits(6), Unaligned: true}
	allMCG := testmodel.Options{Codebook: exl3.MCG, Rates: exl3.MCG.Rates()}
	for _, c := range []struct {
		name, family, keys string
		options            testmodel.Options
		setup              setup
		quick              bool
	}{
		{"a DeltaNet, gated heads and a gated shared expert", "qwen35-moe", two + "," + narrow + `, "num_experts": 2`, allRates, setup{}, true},
		{"per-layer inputs and a shared cache, on two cards", "gemma4-per-layer", narrow + `, "num_hidden_layers": 3, "num_kv_shared_layers": 1,
			"layer_types": ["sliding_attention", "full_attention", "full_attention"]`, testmodel.FourBits(), setup{cuts: []int{1}}, true},
		{"keys as values in heads of 512, and experts on both sides", "gemma4", two + "," + narrow + `, "layer_types": ["sliding_attention", "full_attention"],
			"enable_moe_block": true, "num_experts": 2, "top_k_experts": 2, "moe_intermediate_size": 50`, testmodel.Options{}, setup{onCPU: []int{0}}, true},
		{"sinks and clamps, in 8 bits", "gpt-oss", one + "," + narrow, allMCG, setup{bits: 8}, true},
		{"growing queries, in 4 bits", "ministral3", one + "," + narrow + `, "head_dim": 80`, testmodel.Options{}, setup{bits: 4}, true},

		{"plain", "llama", two, testmodel.Options{DType: "F32"}, setup{}, false},
		{"MXFP4, on both sides", "gpt-oss-mxfp4", two + `, "layer_types": ["sliding_attention", "full_attention"]`, testmodel.Plain("MXFP4"), setup{onCPU: []int{0}}, false},
		{"biases", "llama-biases", two + `, "head_dim": 96, "num_attention_heads": 3, "num_key_value_heads": 1`, allMCG, setup{}, false},
		{"many small heads", "mistral", two + `, "head_dim": 10, "num_attention_heads": 70, "num_key_value_heads": 1, "hidden_size": 200`, testmodel.Options{DType: "F16"}, setup{}, false},
		{"every rate", "qwen2", two, allRates, setup{}, false},
		{"heads of 256", "gemma3", two + `, "head_dim": 256, "num_attention_heads": 2, "num_key_value_heads": 1, "query_pre_attn_scalar": 256`,
			testmodel.Options{Codebook: exl3.ThreeInst, Rates: []exl3.Rate{exl3.Bits(5)}, HeadRate: exl3.Bits(8), LegacySigns: true}, setup{}, false},
		{"heads of 512 in 8 bits", "gemma4", one + "," + narrow + `, "layer_types": ["full_attention"]`, testmodel.FourBits(), setup{bits: 8}, false},
		{"heads of 512 in 4 bits", "gemma4", one + "," + narrow + `, "layer_types": ["full_attention"]`, testmodel.FourBits(), setup{bits: 4}, false},
		{"Qwen3.5's sizes of heads", "qwen35", two + "," + narrow + `, "full_attention_interval": 2, "head_dim": 256,
			"linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 1, "linear_num_value_heads": 2`, testmodel.FourBits(), setup{}, false},
		{"odd DeltaNets alone", "qwen35", two + `, "linear_key_head_dim": 300, "linear_value_head_dim": 7, "linear_conv_kernel_dim": 1,
			"linear_num_key_heads": 1, "linear_num_value_heads": 3`, testmodel.Options{}, setup{}, false},
		{"many experts", "glm4-moe", two + "," + narrow + `, "n_routed_experts": 140, "num_experts_per_tok": 35`, testmodel.FourBits(), setup{}, false},
		{"Gemma 4's router", "gemma4-moe", one + `, "layer_types": ["full_attention"], "per_layer_config": {"0": {}}`, allRates, setup{}, false},
		{"three cards and the CPU", "qwen35-moe", narrow + `, "num_experts": 2`, testmodel.FourBits(), setup{cuts: []int{1, 2}, onCPU: []int{0, 2}}, false},
		{"scales, with all experts on the CPU", "granite4-moe", narrow + `, "num_local_experts": 2`, testmodel.FourBits(), setup{onCPU: []int{0, 1, 2}}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !c.quick {
				slow(t)
			}
			emulate(t, "devices 3")
			requireLikeTheCPU(t, testmodel.Temp(t, changed(t, c.family, c.keys), c.options), c.setup)
		})
	}
}

// A row of this one has more blocks than a norm has warps, and its products have many splits.
func TestAWideModelMatchesTheCPU(t *testing.T) {
	slow(t)
	emulate(t, "processors 132")
	config := changed(t, "gemma4-moe", `"num_hidden_layers": 1, "layer_types": ["full_attention"], "per_layer_config": {"0": {}}, "hidden_size": 4200, "num_experts": 3`)
	requireLikeTheCPU(t, testmodel.Temp(t, config, testmodel.FourBits()), setup{})
}

func requireLikeTheCPU(t *testing.T, dir string, s setup) {
	m := load(t, dir, s)
	want, got := exercise(t, loadOnCPU(t, dir, s), someTokens(t)), exercise(t, m, someTokens(t))
	require.Len(t, got, len(want))
	require.Greater(t, distance(want[:1], want[1:2]), 1.0, "the logits must be far larger than the bound")
	requireClose(t, m, distances(want, got))
	require.Len(t, m.graphs, 3)
}

// requireClose checks distances, which must be sorted.
func requireClose(t *testing.T, m *Model, distances []float64) {
	if moe := m.Layers[len(m.Layers)-1].MoE; moe != nil && moe.Active < len(moe.Experts) {
		t.Logf("the worst rows, which may have other experts, are off by %.4f", distances[len(distances)-3:])
		distances = distances[:len(distances)-3]
	}
	t.Logf("off by at most %.4f", slices.Max(distances))
	// A number that rounds to the next code moves a coarser cache further.
	require.Less(t, slices.Max(distances), map[int]float64{16: 0.05, 8: 0.15, 4: 0.5}[m.bits])
}

func TestEveryFamilyPassesItsCheckAndMatchesTransformers(t *testing.T) {
	slow(t)
	for _, r := range reference.Models(t) {
		t.Run(r.Name, func(t *testing.T) {
			dir := r.Write(t)
			require.NoError(t, loadChecked(t, inventory(t, dir), setup{}))
			m := load(t, dir, setup{})
			m.SetContext(len(r.Tokens))
			var want, got [][]float32
			// The recorded logits are in order of position.
			for _, recorded := range r.Logits {
				logits, sampled := step(t, m, sched.Span{Tokens: r.Tokens[m.Len(0) : recorded.Position+1], Rows: 1})[0], []float32{}
				for _, id := range recorded.IDs {
					sampled = append(sampled, logits[id])
				}
				want, got = append(want, recorded.Values), append(got, sampled)
			}
			t.Logf("off by at most %.4f", distance(want, got))
			require.Less(t, distance(want, got), 0.05)
		})
	}
}

func tinyModel(t testing.TB) string {
	return testmodel.Temp(t, changed(t, "qwen3", `"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64, "intermediate_size": 128`), testmodel.FourBits())
}

// hybridModel has a DeltaNet, attention and experts.
func hybridModel(t testing.TB) string {
	return testmodel.Temp(t, changed(t, "qwen35-moe", `"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1,
		"linear_num_key_heads": 1, "linear_num_value_heads": 2, "num_experts": 3, "num_experts_per_tok": 3`), testmodel.FourBits())
}

func windowModel(t testing.TB) string {
	return testmodel.Temp(t, changed(t, "gemma3", `"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 128`), testmodel.Options{})
}

// A missing barrier, or blocks that depend on each other, would change the bits. On a GPU the order varies by itself.
func TestTheOrderOfThreadsChangesNothing(t *testing.T) {
	slow(t)
	config := changed(t, "gemma4-moe", `"hidden_size": 200, "num_attention_heads": 6, "hidden_size_per_layer_input": 24, "vocab_size_per_layer_input": 203`)
	for _, dir := range []string{hybridModel(t), testmodel.Temp(t, config, testmodel.FourBits())} {
		m := load(t, dir, setup{bits: 4})
		emulate(t, "")
		want := exercise(t, m, someTokens(t))
		for s := range sched.Seq(8) {
			m.Truncate(s, 0)
		}
		emulate(t, "backwards 1")
		require.Equal(t, want, exercise(t, m, someTokens(t)))
	}
}

func TestGraphsAreBounded(t *testing.T) {
	m := load(t, tinyModel(t), setup{})
	for i := range 2 * maxGraphs {
		require.NoError(t, m.capture(shape{1, 1 + i}.layOut(m.Model)))
		require.LessOrEqual(t, len(m.graphs), maxGraphs)
	}
	require.Len(t, step(t, m, sched.Span{Tokens: []int32{1}, Rows: 1}), 1)
}

func TestAFullCacheChangesNothing(t *testing.T) {
	m, tokens := load(t, tinyModel(t), setup{tokens: 50}), make([]int32, 64)
	require.Equal(t, 64, m.Limits().Capacity)
	_, err := m.Step([]sched.Span{{Seq: 0, Tokens: tokens[:33]}, {Seq: 1, Tokens: tokens[:1]}})
	require.ErrorIs(t, err, sched.ErrNoSpace)
	require.Equal(t, 64, m.Free())
	require.Len(t, step(t, m, sched.Span{Tokens: tokens, Rows: 1}), 1)
}

// The buffers must hold the largest step, a device of many multiprocessors cuts a context the most, and a window's
// pages are used again.
func TestAWholeBatchAndALongContext(t *testing.T) {
	slow(t)
	emulate(t, "processors 132")
	for _, dir := range []string{windowModel(t), hybridModel(t)} {
		s, tokens := setup{sequences: 1, tokens: 2 * batch}, slices.Repeat(someTokens(t), batch)[:batch]
		m, oracle := load(t, dir, s), loadOnCPU(t, dir, s)
		var want, got [][]float32
		for _, n := range []int{batch, 1, 200, maxFusedTokens, 1} {
			rows := min(n, 8)
			for chunk := range slices.Chunk(tokens[:n-rows], oracle.Limits().Batch) {
				step(t, oracle, sched.Span{Tokens: chunk})
			}
			want = append(want, step(t, oracle, sched.Span{Tokens: tokens[n-rows : n], Rows: rows})...)
			got = append(got, step(t, m, sched.Span{Tokens: tokens[:n], Rows: rows})...)
		}
		requireClose(t, m, distances(want, got))
		require.False(t, m.CanResume(0, 1))
	}
}
