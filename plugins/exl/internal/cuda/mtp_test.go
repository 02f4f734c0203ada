package cuda

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/draft/headtest"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/plugins/internal/sched"
)

func TestMTPMatchesTheReference(t *testing.T) {
	for i, r := range reference.WithMTP(t) {
		t.Run(r.Name, func(t *testing.T) {
			// The model with experts is on two cards, and those of its last layer are on the CPU.
			m := load(t, r.Write(t), []setup{{}, {cuts: []int{1}, onCPU: []int{2}}}[i])
			require.Less(t, testmodel.MTPError(t, m, r), 0.05)
		})
	}
}

// smallWithMTP has one layer of each kind.
func smallWithMTP(t *testing.T, name string, layers string) string {
	return testmodel.Temp(t, changed(t, name, `"num_hidden_layers": 2, "full_attention_interval": 2, "mtp_num_hidden_layers": `+layers), testmodel.Options{})
}

func TestMTPDraftsDoNotDependOnHowASequenceWasBuilt(t *testing.T) {
	slow(t)
	r := reference.WithMTP(t)[0]
	m := load(t, testmodel.Temp(t, r.Config, testmodel.FourBits()), setup{tokens: 1024, cuts: []int{2}})
	headtest.Check(t, headtest.Subject{Model: m, Head: m.Drafter(), Vocabulary: m.Vocab, Tolerance: 0.005})
}

func TestMTPChangesNoneOfTheModelsRows(t *testing.T) {
	tokens := someTokens(t)
	m, headless := load(t, smallWithMTP(t, "qwen35", "1"), setup{}), load(t, smallWithMTP(t, "qwen35", "0"), setup{})
	require.Nil(t, headless.Drafter())
	// The first step feeds the head, and after the second a fork does.
	for i, span := range []sched.Span{{Tokens: tokens[:70], Rows: 2}, {Tokens: tokens[70:73], Rows: 3}} {
		rows, err := m.Step([]sched.Span{span})
		require.NoError(t, err)
		require.Positive(t, m.Fork(sched.Seq(i+1), 0, m.Len(0)))
		for j, want := range step(t, headless, span) {
			testmodel.DraftLogits(t, m, 0, tokens[:1])
			got, err := rows[j].Whole()
			require.NoError(t, err)
			require.Equal(t, want, slices.Clone(got))
		}
	}
}

func TestMTPIsInTheDemand(t *testing.T) {
	var planned, taken [2]int64
	for i, layers := range []string{"0", "1"} {
		dir := smallWithMTP(t, "qwen35-moe", layers)
		m, s := load(t, dir, setup{}), inventory(t, dir)
		demand := s.Demand(kv.Plan{Needs: Needs(s.model, 16), Size: setup{}.size(s.model)}, m.cards[0].device.Processors)
		planned[i], taken[i] = demand.Bytes(m.cards[0].Stage, nil), m.Allocated()
	}
	require.GreaterOrEqual(t, planned[1], taken[1])
	require.InEpsilon(t, taken[1]-taken[0], planned[1]-planned[0], 0.05)
}
