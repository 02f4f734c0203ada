package seqstate

import (
	"runtime"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

func TestMain(m *testing.M) { libstest.Main(m) }

// Restore refuses an empty buffer. That is safe only if every valid state has some bytes, even an empty sequence's.
func TestEveryStateRestoresAndAnEmptyBufferDoesNot(t *testing.T) {
	for name, file := range map[string]string{
		"full attention": testmodel.Llama(t), "sliding window": testmodel.Gemma3(t), "recurrent": testmodel.Mamba(t),
	} {
		t.Run(name, func(t *testing.T) {
			c := newContext(t, file)
			check := func() {
				for _, part := range []Part{Whole, Partial} {
					state := make([]byte, Size(c, 0, part))
					require.NoError(t, Save(c, 0, part, state))
					require.NoError(t, Restore(c, 0, part, state))
					require.Error(t, Save(c, 0, part, nil))
					require.Error(t, Restore(c, 0, part, nil))
				}
			}
			check()
			decode(t, c, 5, 6, 7)
			check()
		})
	}
}

func newContext(t *testing.T, file string) llama.Context {
	params := abi.ContextDefaultParams()
	params.NCtx, params.NThreads, params.NThreadsBatch = 256, 1, 1
	c, err := abi.InitFromModel(testmodel.Load(t, file), params)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, llama.Free(c)) })
	return c
}

// decode appends tokens to sequence 0.
func decode(t *testing.T, c llama.Context, tokens ...llama.Token) {
	var pinner runtime.Pinner // The batch points into tokens.
	pinner.Pin(&tokens[0])
	defer pinner.Unpin()
	status, err := llama.Decode(c, llama.BatchGetOne(tokens))
	require.NoError(t, err)
	require.Zero(t, status)
}
