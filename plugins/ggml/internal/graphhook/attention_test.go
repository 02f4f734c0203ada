package graphhook

import (
	"slices"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

// twoSequences is a context whose tokens are a function of their positions.
type twoSequences struct {
	*testing.T
	context llama.Context
	memory  llama.Memory
	vocab   int
	lengths [2]int
}

func newTwoSequences(t *testing.T, model llama.Model, change func(*llama.ContextParams)) *twoSequences {
	params := abi.ContextDefaultParams()
	params.NCtx, params.NSeqMax, params.NThreads, params.NThreadsBatch, params.KVUnified = 1024, 2, 1, 1, 1
	change(&params)
	t.Cleanup(Install(&params).Close)
	context, err := abi.InitFromModel(model, params)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, llama.Free(context)) })
	memory, err := llama.GetMemory(context)
	require.NoError(t, err)
	return &twoSequences{T: t, context: context, memory: memory, vocab: int(llama.VocabNTokens(llama.ModelGetVocab(model)))}
}

// add gives each sequence that many tokens, and returns the logits of the last.
func (s *twoSequences) add(counts ...int) []float32 {
	batch := llama.BatchInit(512, 0, 1)
	defer func() { require.NoError(s, llama.BatchFree(batch)) }()
	for seq, n := range counts {
		for i := range n {
			at := s.lengths[seq] + i
			require.NoError(s, batch.Add(llama.Token(3+at*at%89), llama.Pos(at), []llama.SeqId{llama.SeqId(seq)}, i == n-1))
		}
		s.lengths[seq] += n
	}
	status, _ := llama.Decode(s.context, batch)
	require.Zero(s, status)
	row, _ := llama.GetLogitsIth(s.context, batch.NTokens-1, s.vocab)
	return slices.Clone(row)
}

func (s *twoSequences) empty(seq int) {
	_, err := llama.MemorySeqRm(s.memory, llama.SeqId(seq), -1, -1)
	require.NoError(s, err)
	s.lengths[seq] = 0
}

func TestLogitsDoNotDependOnWhereCellsLie(t *testing.T) {
	requireHook(t)
	same := func(*llama.ContextParams) {}
	for name, c := range map[string]struct {
		path   string
		change func(*llama.ContextParams)
	}{
		"plain":            {testmodel.Llama(t), same},
		"a sliding window": {testmodel.Gemma3(t), same},
		"8 bits":           {testmodel.Llama(t), func(p *llama.ContextParams) { p.TypeK, p.TypeV = llama.GGMLTypeQ8_0, llama.GGMLTypeQ8_0 }},
		"separate streams": {testmodel.Llama(t), func(p *llama.ContextParams) { p.KVUnified = 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			model := testmodel.Load(t, c.path)
			want := newTwoSequences(t, model, c.change).add(300)

			// The second sequence's later tokens take cells before its earlier ones, and keep that order when restored.
			s := newTwoSequences(t, model, c.change)
			s.add(120, 100)
			s.empty(0)
			s.add(0, 190)
			state := make([]byte, llama.StateSeqGetSizeExt(s.context, 1, 0))
			require.EqualValues(t, len(state), llama.StateSeqGetDataExt(s.context, state, 1, 0))
			require.NoError(t, llama.MemoryClear(s.memory, true))
			s.add(7)
			require.EqualValues(t, len(state), llama.StateSeqSetDataExt(s.context, state, 1, 0))
			// The graph is reused for these.
			for range 9 {
				s.add(1, 1)
			}
			require.Equal(t, want, s.add(1, 1))
		})
	}
}
