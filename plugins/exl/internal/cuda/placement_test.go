package cuda

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/reference"
)

func TestPlace(t *testing.T) {
	dense := slices.Repeat([]LayerDemand{{Bytes: 100}}, 6)
	sparse := []LayerDemand{{Bytes: 100}, {Bytes: 10, Experts: 200}, {Bytes: 10, Experts: 200}, {Bytes: 10, Experts: 200}}
	shared := slices.Concat(dense[:2], slices.Repeat([]LayerDemand{{Bytes: 100, Joined: true}}, 4))
	for name, c := range map[string]struct {
		layers  []LayerDemand
		budgets []Budget
		want    Placement
	}{
		"a card that is just large enough":   {dense, []Budget{{0, 610}}, Placement{Stages: []Stage{{0, 0, 6}}}},
		"one that is a byte short":           {dense, []Budget{{0, 609}}, Placement{}},
		"equal cards, though one would do":   {dense, []Budget{{0, 9000}, {1, 9000}}, Placement{Stages: []Stage{{0, 0, 3}, {1, 3, 6}}}},
		"by free memory, in the order given": {dense, []Budget{{3, 2000}, {1, 1000}}, Placement{Stages: []Stage{{3, 0, 4}, {1, 4, 6}}}},
		"a full card is passed over":         {dense, []Budget{{0, 400}, {1, 50}, {2, 400}}, Placement{Stages: []Stage{{0, 0, 3}, {2, 3, 6}}}},
		"each card needs a workspace":        {dense, []Budget{{0, 305}, {1, 305}}, Placement{}},
		"a shared cache is not cut":          {shared, []Budget{{0, 600}, {1, 600}}, Placement{Stages: []Stage{{0, 0, 1}, {1, 1, 6}}}},
		"all experts fit":                    {sparse, []Budget{{0, 740}}, Placement{Stages: []Stage{{0, 0, 4}}}},
		"as few as can be stay behind":       {sparse, []Budget{{0, 739}}, Placement{[]Stage{{0, 0, 4}}, []int{1}}},
		"all stay behind":                    {sparse, []Budget{{0, 140}}, Placement{[]Stage{{0, 0, 4}}, []int{1, 2, 3}}},
		"even that is too much":              {sparse, []Budget{{0, 139}}, Placement{OnCPU: []int{1, 2, 3}}},
		"cards come before the CPU":          {sparse, []Budget{{0, 340}, {1, 300}}, Placement{[]Stage{{0, 0, 3}, {1, 3, 4}}, []int{1}}},
	} {
		got, fits := Demand{Layers: c.layers, Workspace: 10}.Place(c.budgets)
		require.Equal(t, c.want, got, name)
		require.Equal(t, c.want.Stages != nil, fits, name)
	}
}

func TestDemandJoinsTheLayersThatShareACache(t *testing.T) {
	s := inventory(t, reference.Named(t, "gemma4-per-layer").Write(t))
	var joined []bool
	for _, layer := range s.Demand(kv.Plan{Needs: Needs(s.model, 16)}, 2).Layers {
		joined = append(joined, layer.Joined)
	}
	require.Equal(t, []bool{false, true, true, true, true}, joined)
}

func TestDemandIsWhatALoadTakes(t *testing.T) {
	for _, family := range []string{"llama", "qwen35-moe", "gemma4-per-layer", "gpt-oss"} {
		dir, large := testmodel.Temp(t, changed(t, family, `"vocab_size": 5000, "vocab_size_per_layer_input": 5000`), testmodel.FourBits()), setup{bits: 8, tokens: 20000}
		m, s := load(t, dir, large), inventory(t, dir)
		c, plan := m.cards[0], kv.Plan{Needs: Needs(m.Model, 8), Size: large.size(m.Model)}
		taken, demand := m.Allocated(), s.Demand(plan, c.device.Processors).Bytes(c.Stage, nil)
		require.GreaterOrEqual(t, demand, taken, family)
		require.InEpsilon(t, taken, demand, 0.4, "%s: only the driver's rounding is added", family)
	}
}

func TestDemandCountsThePageTablesOfManySequences(t *testing.T) {
	dir, many := tinyModel(t), setup{sequences: batch, tokens: 32000}
	m := load(t, dir, many)
	demand := inventory(t, dir).Demand(kv.Plan{Needs: Needs(m.Model, 16), Size: many.size(m.Model)}, m.cards[0].device.Processors)
	require.GreaterOrEqual(t, demand.Bytes(m.cards[0].Stage, nil), m.Allocated())
}

func TestMXFP4ExpertsStaySmall(t *testing.T) {
	config := changed(t, "gpt-oss", `"num_hidden_layers": 1, "hidden_size": 128, "intermediate_size": 256`)
	s := inventory(t, testmodel.Temp(t, config, testmodel.Plain("MXFP4")))
	experts := expertLinears(s.model.Layers[0].MoE)
	bits := func(bytes int64) float64 { return float64(8*bytes) / float64(len(experts)*128*256) }
	require.Less(t, bits(int64(s.bytes(experts))), 5.0, "on a card, with the scales and biases")
	require.InDelta(t, 4.25, bits(s.RAM(Placement{OnCPU: []int{0}})-s.RAM(Placement{})), 0.01)
}

func TestTheEmbeddingTakesNoMemoryOnACard(t *testing.T) {
	dir := testmodel.Temp(t, changed(t, "qwen3", `"num_hidden_layers": 1`), testmodel.FourBits())
	m := load(t, dir, setup{})
	require.NotContains(t, m.cards[0].matrices, m.Embedding.Name)
	require.Len(t, m.embeddings[0].data, 2*m.Vocab*m.Hidden)
}
