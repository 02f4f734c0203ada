package engine

import (
	"io"
	"math"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/draft/headtest"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// headCase is a tiny model and a kind of head.
type headCase struct{ model, kind string }

func (c headCase) String() string { return c.model + "_" + c.kind }

func (c headCase) spec(t *testing.T, changes ...testmodel.Change) sdk.ModelSpec {
	return c.specOf(testmodel.WithHead(t, c.model, c.kind, changes...))
}

// specOf returns the model's spec. It does not name an MTP head, which the engine must discover.
func (c headCase) specOf(model, head string) sdk.ModelSpec {
	spec := sdk.ModelSpec{Source: sdk.Source{Path: model}, Context: 512, Parallel: 3}
	if c.kind == testmodel.EAGLE3 || c.kind == testmodel.DFlash {
		spec.Draft.Source.Path = head
	}
	return spec
}

// kindsOfHead has a case for each way in which a head is driven.
var kindsOfHead = []headCase{
	{"qwen35-dense", testmodel.MTPInside}, {"hy_v3-moe", testmodel.MTPBeside}, {"step35", testmodel.MTPInside},
	{"gemma4-dense", testmodel.MTPBeside}, {"llama-dense", testmodel.EAGLE3}, {"qwen35-dense", testmodel.DFlash},
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// recordWarnings records the logged warnings, and passes them on to any earlier recorder.
func recordWarnings(t *testing.T) *transcript {
	log, old := &transcript{}, hclog.Default()
	output := io.MultiWriter(log, old.StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}))
	hclog.SetDefault(hclog.New(&hclog.LoggerOptions{Output: output, Level: hclog.Warn}))
	t.Cleanup(func() { hclog.SetDefault(old) })
	return log
}

// openModel loads a model as a server would, and also returns what its scheduler steps.
func openModel(t *testing.T, spec sdk.ModelSpec) (_ sdk.Backend, stepped sched.Model) {
	native.WrapModel = func(m sched.Model) sched.Model {
		stepped = m
		return m
	}
	defer func() { native.WrapModel = nil }()
	warnings := recordWarnings(t)
	t.Cleanup(func() { require.NotContains(t, warnings.String(), "lost track") })
	b, err := openSpec(t, spec)
	require.NoError(t, err)
	return b, stepped
}

// loadWithHead loads a model for a test that steps it directly, while its scheduler is idle.
func loadWithHead(t *testing.T, spec sdk.ModelSpec) *modelWithHead {
	_, m := openModel(t, spec)
	require.IsType(t, &modelWithHead{}, m)
	return m.(*modelWithHead)
}

// uncut reports a sliding window, so that its sequences are rolled back by checkpoints instead of being truncated.
type uncut struct{ *modelWithHead }

func (u uncut) Limits() sched.Limits {
	limits := u.limits
	limits.SlidingWindow = true
	return limits
}

func requireFollows(t *testing.T, spec sdk.ModelSpec) {
	h := loadWithHead(t, spec)
	tolerance := 1e-3
	if !h.hook.AllAttention() {
		tolerance = 0.02
	}
	headtest.Check(t, headtest.Subject{Model: uncut{h}, Head: h, Vocabulary: testmodel.VocabSize, Tolerance: tolerance})
	if h.limits.CanTruncate && !h.limits.SlidingWindow {
		// Truncating into tokens that the head has read loses one hidden state, so the tolerance is wide.
		headtest.Check(t, headtest.Subject{Model: h, Head: h, Vocabulary: testmodel.VocabSize, Tolerance: 0.05})
	}
}

func TestAHeadFollowsItsSequences(t *testing.T) {
	for _, c := range kindsOfHead {
		t.Run(c.String(), func(t *testing.T) { requireFollows(t, c.spec(t)) })
	}
}

func stepLogits(t *testing.T, m sched.Model, spans ...sched.Span) (logits [][]float32) {
	rows, err := m.Step(spans)
	require.NoError(t, err)
	for _, row := range rows {
		logits = append(logits, slices.Clone(row.Logits))
	}
	return logits
}

func draftLogits(t *testing.T, h *modelWithHead, seq sched.Seq) []float32 {
	rows, err := h.Predict([]draft.HeadSpan{{Seq: seq, Tokens: []int32{7}}})
	require.NoError(t, err)
	require.Len(t, rows[0].Logits, testmodel.VocabSize)
	return slices.Clone(rows[0].Logits)
}

func TestAHeadChangesNoBitOfItsModelsLogits(t *testing.T) {
	requireOwnKernels(t)
	for _, c := range kindsOfHead {
		t.Run(c.String(), func(t *testing.T) {
			spec := c.spec(t)
			h := loadWithHead(t, spec)
			spec.Draft = sdk.Draft{NoMTP: true}
			_, plain := openModel(t, spec)
			require.IsType(t, &model{}, plain)
			require.NotEqual(t, plain.(*model).Layout(), h.Layout())
			for i, n := range []int{70, 1, 4, 1} {
				spans := []sched.Span{{Tokens: tokens(i, n), Rows: min(n, 2)}, {Seq: 1, Tokens: tokens(i+9, 3), Rows: 1}}
				require.Equal(t, stepLogits(t, plain, spans...), stepLogits(t, h, spans...))
				draftLogits(t, h, 0)
			}
		})
	}
}

// The pool is filled by forks that diverge early and by sequences that come and go, so any cell that the head kept too long would show.
func TestAHeadNeedsNoMoreCellsThanItsModel(t *testing.T) {
	for _, c := range kindsOfHead {
		t.Run(c.String(), func(t *testing.T) {
			spec := c.spec(t)
			spec.KVTokens = 512
			h := loadWithHead(t, spec)
			for round := range 4 {
				stepLogits(t, h, sched.Span{Tokens: tokens(round, 200)})
				stepLogits(t, h, sched.Span{Tokens: tokens(round, 20), Rows: 1})
				for seq := range sched.Seq(2) {
					require.Equal(t, 220, h.Fork(1+seq, 0, 220))
					stepLogits(t, h, sched.Span{Seq: 1 + seq, Tokens: tokens(int(seq), 142), Rows: 1})
					draftLogits(t, h, 1+seq)
				}
				for seq := range sched.Seq(3) {
					h.Truncate(seq, 0)
				}
			}
		})
	}
}

// libllama keeps a window's cells for the head whether or not its blocks have one, and never reuses those that are shared.
func TestForksDoNotFillAHeadsWindows(t *testing.T) {
	for _, windowed := range []bool{true, false} {
		keys := gguf.Metadata{"attention.sliding_window_pattern": []bool{false, true, windowed, windowed, windowed}}
		spec := headCase{"step35", testmodel.MTPInside}.spec(t, testmodel.Change{Keys: keys})
		spec.Context, spec.KVTokens = 4096, 4200
		h := loadWithHead(t, spec)
		for i := range 15 {
			stepLogits(t, h, sched.Span{Tokens: tokens(i, 256), Rows: 1})
			draftLogits(t, h, 0)
			h.Truncate(sched.Seq(1+i%2), 0)
			require.Equal(t, 256*(i+1), h.Fork(sched.Seq(1+i%2), 0, 256*(i+1)))
		}
	}
}

func TestAHeadDraftsAfterImages(t *testing.T) {
	for _, c := range kindsOfHead {
		t.Run(c.String(), func(t *testing.T) {
			spec := c.spec(t)
			width := sourceOf(t, spec.Source.Path).Sizes.Width
			spec.Options = sdk.Values{"projector": testmodel.QwenProjector(t, width)}
			h := loadWithHead(t, spec)
			show := func(seq sched.Seq, seed uint64) {
				image, err := h.projector.Read(testmodel.Noise(t, seed, 64, 40))
				require.NoError(t, err)
				stepLogits(t, h, sched.Span{Seq: seq, Tokens: image.Tokens[image.Tiles[0].At:][:image.Tiles[0].Cells], Tile: image.Tiles[0].Data})
			}
			say := func(seq sched.Seq, seed int) {
				stepLogits(t, h, sched.Span{Seq: seq, Tokens: tokens(seed, 9), Rows: 1})
			}
			begin := func(seq sched.Seq, image uint64) {
				say(seq, 1)
				show(seq, image)
				say(seq, 2)
			}
			end := func(seq sched.Seq) []float32 {
				show(seq, 2)
				say(seq, 3)
				return draftLogits(t, h, seq)
			}
			begin(0, 1)
			n, snapshot, checkpoint := h.cellCounts.Len(0), make([]byte, h.StateSize(0)), make([]byte, h.CheckpointSize(0))
			require.NoError(t, h.Save(0, snapshot))
			require.NoError(t, h.SaveCheckpoint(0, checkpoint))
			require.Equal(t, n, h.Fork(1, 0, n))
			want := end(0)
			require.Equal(t, llama.ModelRopeType(h.weights) == llama.RoPETypeIMROPE, int(h.end(0)) < h.cellCounts.Len(0))
			require.InDeltaSlice(t, want, end(1), 0.01, "a fork")

			h.Truncate(1, 0)
			require.NoError(t, h.Restore(1, n, snapshot))
			require.InDeltaSlice(t, want, end(1), 0.01, "a snapshot")

			require.NoError(t, h.RollBack(1, 1, n, checkpoint))
			require.InDeltaSlice(t, want, end(1), 0.01, "a checkpoint")

			begin(2, 3)
			require.NotEqual(t, want, end(2), "another image")
		})
	}
}

func TestAHeadSeesAnAdapterThroughTheStates(t *testing.T) {
	spec := headCase{"llama", testmodel.EAGLE3}.spec(t)
	spec.Options = sdk.Values{"adapters": []string{testmodel.Adapter(t, 0)}}
	h := loadWithHead(t, spec)
	spec.Source.Path, spec.Options = testmodel.Llama(t, 1), nil
	merged := loadWithHead(t, spec)
	stepLogits(t, merged, sched.Span{Tokens: tokens(1, 20), Rows: 1})
	for seq := range sched.Seq(2) {
		stepLogits(t, h, sched.Span{Seq: seq, Tokens: tokens(1, 20), Rows: 1, Scales: []float32{float32(seq)}})
	}
	want := draftLogits(t, merged, 0)
	require.InDelta(t, want[3], draftLogits(t, h, 1)[3], 0.005)
	require.Greater(t, math.Abs(float64(want[3]-draftLogits(t, h, 0)[3])), 0.02)
}

func TestAHeadRefusesAStateThatIsCutShort(t *testing.T) {
	h := loadWithHead(t, headCase{"step35", testmodel.MTPInside}.spec(t))
	stepLogits(t, h, sched.Span{Tokens: tokens(1, 9), Rows: 1})
	state, want := make([]byte, h.StateSize(0)), draftLogits(t, h, 0)
	require.NoError(t, h.Save(0, state))
	for n := 0; n < len(state); n = 2*n + 3 {
		require.Error(t, h.Restore(1, 9, state[:n]))
		h.Truncate(1, 0)
	}
	require.NoError(t, h.Restore(1, 9, state))
	require.InDeltaSlice(t, want, draftLogits(t, h, 1), 1e-4)
}

func TestAnOverwrittenHeadComputesNothing(t *testing.T) {
	spec := headCase{"llama-dense", testmodel.EAGLE3}.spec(t)
	h := loadWithHead(t, spec)
	stepLogits(t, h, sched.Span{Tokens: tokens(1, 9), Rows: 1})
	overwrite(t, spec.Draft.Source.Path)
	_, err := h.Predict([]draft.HeadSpan{{Tokens: []int32{7}}})
	require.ErrorContains(t, err, "was overwritten")
}
