package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// rollbackRig applies random scheduler and drafter operations to a model. It compares each row of logits with that of a
// model that has never seen a rejected draft token.
type rollbackRig struct {
	*testing.T
	*model
	plain  *model
	random *rand.Rand
	// tolerance is a share of the logits' range.
	tolerance float64
	texts     [][]int32
	// fresh counts the tokens of all the steps, and hooked those that the hook has seen.
	fresh, hooked int
	// undone and replayed count the rollbacks of each kind.
	undone, replayed int
}

const rigSequences = 4

func newRollbackRig(t *testing.T, path string, a addOns, at placement, tolerance float64) *rollbackRig {
	load := func(at placement) *model {
		sizes := native.Sizes{Context: 256, Parallel: rigSequences, KVTokens: 256 * rigSequences}
		m, err := loadModel(sourceOf(t, path), a, at, sizes, options{Threads: 1})
		require.NoError(t, err)
		t.Cleanup(m.free)
		return m
	}
	g := &rollbackRig{T: t, model: load(at), random: rand.New(rand.NewPCG(1, 2)), tolerance: tolerance, texts: make([][]int32, rigSequences)}
	g.plain = load(placement{})
	g.decoded = func(spans []sched.Span) error {
		for _, span := range spans {
			g.hooked += len(span.Tokens)
		}
		return nil
	}
	return g
}

func (g *rollbackRig) span(s sched.Seq, n, drafted int) sched.Span {
	span := sched.Span{Seq: s, Rows: min(n, drafted+1), Drafts: drafted}
	for range n {
		span.Tokens = append(span.Tokens, 3+g.random.Int32N(125))
	}
	return span
}

func (g *rollbackRig) check(spans ...sched.Span) {
	rows, err := g.Step(spans)
	require.NoError(g, err)
	for _, span := range spans {
		g.fresh += len(span.Tokens)
		g.texts[span.Seq] = append(g.texts[span.Seq], span.Tokens...)
		g.plain.Truncate(0, 0)
		want, err := g.plain.Step([]sched.Span{{Tokens: g.texts[span.Seq], Rows: span.Rows}})
		require.NoError(g, err)
		for i, row := range want {
			worst := 0.0
			for id, logit := range row.Logits {
				worst = max(worst, math.Abs(float64(logit-rows[i].Logits[id])))
			}
			require.LessOrEqual(g, worst/float64(slices.Max(row.Logits)-slices.Min(row.Logits)), g.tolerance, "row %d of %+v", i, spans)
		}
		rows = rows[span.Rows:]
	}
}

func (g *rollbackRig) rollBack(s sched.Seq, n int) {
	if n > 0 && g.undoable[s] >= n {
		g.undone++
	} else if n > 0 {
		g.replayed++
	}
	g.texts[s] = g.texts[s][:len(g.texts[s])-n]
	require.Equal(g, len(g.texts[s]), g.Truncate(s, len(g.texts[s])))
}

// verify is a step of the target, with drafts of one length or of several.
func (g *rollbackRig) verify(seqs []int) {
	var spans []sched.Span
	drafted, even := 1+g.random.IntN(4), g.random.IntN(3) > 0
	for _, s := range seqs {
		if !even {
			drafted = g.random.IntN(3) * g.random.IntN(6)
		}
		spans = append(spans, g.span(sched.Seq(s), 1+drafted, drafted))
	}
	g.check(spans...)
	for _, span := range spans {
		g.rollBack(span.Seq, g.random.IntN(span.Drafts+1))
	}
}

// draft is a draft model's round. Another request may begin with some of its draft tokens.
func (g *rollbackRig) draft(s, other sched.Seq) {
	g.check(g.span(s, 1+g.random.IntN(3), 1))
	drafted := 1 + g.random.IntN(4)
	for i := 2; i <= drafted; i++ {
		g.check(g.span(s, 1, i))
	}
	if n := len(g.texts[s]) - g.random.IntN(drafted+1); g.random.IntN(3) == 0 && g.CanResume(s, n) {
		g.fork(other, s, n)
	}
	g.rollBack(s, g.random.IntN(drafted+1))
}

func (g *rollbackRig) fork(dst, src sched.Seq, n int) {
	g.Truncate(dst, 0)
	require.Equal(g, n, g.Fork(dst, src, n))
	g.texts[dst] = slices.Clone(g.texts[src][:n])
}

func (g *rollbackRig) restore(dst, src sched.Seq) {
	state := make([]byte, g.StateSize(src))
	require.NoError(g, g.Save(src, state))
	g.Truncate(dst, 0)
	require.NoError(g, g.Restore(dst, len(g.texts[src]), state))
	g.texts[dst] = slices.Clone(g.texts[src])
}

func (g *rollbackRig) useCheckpoint(dst, src sched.Seq) {
	n, state := len(g.texts[src]), make([]byte, g.CheckpointSize(src))
	require.NoError(g, g.SaveCheckpoint(src, state))
	if g.verify([]int{int(src)}); dst != src {
		g.Truncate(dst, 0)
	}
	require.NoError(g, g.RollBack(dst, src, n, state))
	g.texts[dst] = slices.Clone(g.texts[src][:n])
}

func (g *rollbackRig) run(rounds int) {
	for range rounds {
		for s, text := range g.texts {
			// A text outgrows a tiny model's window, and what its sparse attention picks.
			if len(text) == 0 || len(text) > 90 {
				g.texts[s] = nil
				g.Truncate(sched.Seq(s), 0)
				g.check(g.span(sched.Seq(s), 1+g.random.IntN(70), 0))
			}
		}
		seqs := g.random.Perm(rigSequences)
		a, b := sched.Seq(seqs[0]), sched.Seq(seqs[1])
		g.verify(seqs[:1+g.random.IntN(rigSequences)])
		switch g.random.IntN(7) {
		case 0:
			g.fork(b, a, len(g.texts[a]))
		case 1:
			g.restore(b, a)
		case 2:
			if !g.limits.CanTruncate || g.limits.SlidingWindow {
				g.useCheckpoint(sched.Seq(seqs[g.random.IntN(2)]), a)
			}
		case 3:
			if g.depth == 0 {
				g.draft(a, b)
			}
		}
	}
	require.Equal(g, g.fresh, g.hooked)
	require.Positive(g, g.replayed)
	require.Equal(g, g.depth > 0, g.undone > 0)
}

// requireRollbacks tries each kind of rollback that a plan could give the model.
func requireRollbacks(t *testing.T, path string, tolerance float64, rounds int) {
	kinds := []offload.Rollback{{}}
	if sizes := sourceOf(t, path).Sizes; sizes.KeepsStates {
		kinds = append(kinds, offload.Rollback{Depth: 3, OnDevice: !sizes.Windowed()})
	} else if sizes.Recurrent() && !sizes.Windowed() {
		kinds = append(kinds, offload.Rollback{OnDevice: true})
	}
	for _, kind := range kinds {
		t.Run(fmt.Sprintf("%+v", kind), func(t *testing.T) {
			g := newRollbackRig(t, path, addOns{}, placement{rollback: kind}, tolerance)
			require.Equal(t, kind.Depth, g.depth)
			g.run(rounds)
		})
	}
}

func TestDraftsAreRolledBack(t *testing.T) {
	requireOwnKernels(t)
	for name, path := range map[string]string{
		"hybrid": testmodel.Architecture(t, "qwen35-dense"), "Mamba": testmodel.Mamba(t), "RWKV": testmodel.RWKV(t), "window": testmodel.WindowedHybrid(t),
	} {
		t.Run(name, func(t *testing.T) { requireRollbacks(t, path, 0, 40) })
	}
}

func TestAReplayHasItsAdaptersAndFollowsAnImage(t *testing.T) {
	requireOwnKernels(t)
	path, a := testmodel.Architecture(t, "qwen35-dense"), addOns{adapters: make([]string, 1)}
	a.adapters[0], a.projector = testmodel.Qwen35AddOns(t)
	require.NoError(t, a.check(testmodel.Load(t, path), t.TempDir()))
	defer a.close()
	g := newRollbackRig(t, path, a, placement{}, 0)
	text, wrong, ours := g.span(0, 9, 0).Tokens, g.span(0, 4, 0).Tokens, []float32{1}
	step := func(m *model, span sched.Span) (logits []float32) {
		rows, err := m.Step([]sched.Span{span})
		require.NoError(t, err)
		for _, row := range rows {
			logits = slices.Clone(row.Logits)
		}
		return logits
	}
	for _, m := range []*model{g.model, g.plain} {
		image, err := m.projector.Read(testmodel.Noise(t, 1, 64, 40))
		require.NoError(t, err)
		step(m, sched.Span{Tokens: text[:4], Scales: ours})
		step(m, sched.Span{Tokens: make([]int32, image.Tiles[0].Cells), Tile: image.Tiles[0].Data, Scales: ours})
	}
	kept := g.cellCounts.Len(0) + 4
	require.Less(t, int(g.end(0)), g.cellCounts.Len(0), "the image must take fewer positions than cells")
	step(g.plain, sched.Span{Tokens: text[4:8], Scales: ours})
	step(g.model, sched.Span{Tokens: slices.Concat(text[4:8], wrong), Rows: 8, Drafts: 7, Scales: ours})
	step(g.model, sched.Span{Seq: 1, Tokens: wrong, Scales: []float32{0}})
	require.Equal(t, kept, g.Truncate(0, kept))
	last := sched.Span{Tokens: text[8:], Rows: 1, Scales: ours}
	require.Equal(t, step(g.plain, last), step(g.model, last))
}

func TestAReplayLeavesTheLastStepsRows(t *testing.T) {
	g := newRollbackRig(t, testmodel.Mamba(t), addOns{}, placement{}, 0)
	rows, err := g.Step([]sched.Span{g.span(0, 6, 5)})
	require.NoError(t, err)
	want := slices.Clone(rows[0].Logits)
	require.Equal(t, 3, g.Truncate(0, 3))
	require.Equal(t, want, rows[0].Logits)
}

func TestWithoutMemoryForRollbacks(t *testing.T) {
	g := newRollbackRig(t, testmodel.Mamba(t), addOns{}, placement{rollback: offload.Rollback{Off: true}}, 0)
	require.Zero(t, g.Limits().Rollback)
	require.NoError(t, withoutRollback(sdk.Draft{}))
	require.ErrorContains(t, withoutRollback(sdk.Draft{NGram: true}), "no memory")
}

func TestRollbacksAreInThePlan(t *testing.T) {
	copyLine := regexp.MustCompile(`allocated '\w+' buffer ([\d.]+) MiB`)
	sizes := native.Sizes{Context: 512, Parallel: 3, KVTokens: 1536}
	for _, path := range []string{testmodel.Architecture(t, "qwen35-dense"), testmodel.Architecture(t, "deepseek4-moe"), testmodel.WindowedHybrid(t)} {
		p, log := &prepared{target: sourceOf(t, path)}, recordLog(t)
		rollback := offload.Rollback{Depth: 3, OnDevice: !p.target.Sizes.Windowed()}
		m, err := loadModel(p.target, addOns{}, placement{rollback: rollback}, sizes, options{Threads: 1})
		require.NoError(t, err)
		m.free()
		r, taken := p.request(sizes, false).With(rollback), sumOf(cacheLine, log.String())+sumOf(copyLine, log.String())
		require.InDelta(t, taken, r.CacheBytes(r.Model, sizes.KVTokens), taken/50+16e3, p.target.Arch)
	}
}
