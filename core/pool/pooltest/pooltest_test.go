package pooltest_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/sdk"
)

// open loads the engine's model, and returns its backend.
func open(t *testing.T, engine *pooltest.Engine) sdk.Backend {
	f := pooltest.New(t, `model "m" { engine = "fake" }`, pooltest.Engines{"fake": engine})
	instance, err := f.Pool.Catalog().Find("m").Acquire(t.Context())
	require.NoError(t, err)
	t.Cleanup(instance.Release)
	require.NotNil(t, instance.Template)
	return instance.Backend
}

func generate(ctx context.Context, b sdk.Backend) (text string, result sdk.Result, err error) {
	result, err = b.Generate(ctx, &sdk.Request{Prompt: sdk.Prompt{{Text: "Hi"}}, Logprobs: sdk.Some(1)}, func(e sdk.Event) error {
		if delta, ok := e.(sdk.Delta); ok {
			text += string(delta.Bytes)
		}
		return nil
	})
	return text, result, err
}

func TestScriptedReplies(t *testing.T) {
	engine := pooltest.NewEngine()
	backend := open(t, engine)
	text, result, err := generate(t.Context(), backend)
	require.NoError(t, err)
	assert.Equal(t, "Hello world", text)
	assert.Equal(t, sdk.Usage{Prompt: 2, Cached: sdk.Some(0), Completion: 3}, result.Usage)
	assert.Equal(t, "Hi", engine.Requests()[0].Prompt.Text())

	engine.Reply(pooltest.Fail(sdk.Errorf(sdk.Overloaded, "the queue is full")))
	_, _, err = generate(t.Context(), backend)
	assert.Equal(t, sdk.Overloaded, sdk.AsError(err).Kind)

	engine.Reply(pooltest.Text("Hel"), pooltest.Crash(), pooltest.Text("lo"))
	text, _, err = generate(t.Context(), backend)
	assert.Equal(t, "Hel", text)
	assert.Equal(t, sdk.Crashed, sdk.AsError(err).Kind)
}

func TestHeldReplyIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := pooltest.NewGate()
		backend := open(t, pooltest.NewEngine(pooltest.Text("one"), pooltest.Hold(gate), pooltest.Text(" two")))
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-gate.Reached
			cancel()
		}()
		text, result, err := generate(ctx, backend)
		require.NoError(t, err)
		assert.Equal(t, "one", text)
		assert.Equal(t, sdk.FinishCancelled, result.Finish.Reason)

		gate.Open()
		text, _, _ = generate(t.Context(), backend)
		assert.Equal(t, "one two", text)
	})
}

func TestTokensAndEmbeddings(t *testing.T) {
	engine := pooltest.NewEngine()
	engine.Info.Abilities.Embedder = true
	backend := open(t, engine)
	ids, err := backend.(sdk.Tokenizer).Tokenize(t.Context(), sdk.Prompt{{Text: "A"}, {Control: "<|im_end|>"}})
	require.NoError(t, err)
	assert.Equal(t, []int32{'A', 257}, ids)
	pieces, err := backend.(sdk.Tokenizer).Detokenize(t.Context(), ids)
	require.NoError(t, err)
	assert.Equal(t, [][]byte{[]byte("A"), []byte("<|im_end|>")}, pieces)
	embeddings, err := backend.(sdk.Embedder).Embed(t.Context(), &sdk.EmbedRequest{Inputs: []sdk.Part{{Text: "four"}}})
	require.NoError(t, err)
	assert.Equal(t, [][]float32{{4, 1, 2, 3}}, embeddings.Vectors)
}

func TestTheGuardChecksAFake(t *testing.T) {
	_, _, err := generate(t.Context(), open(t, pooltest.NewEngine(pooltest.Emit(sdk.Delta{Calls: []sdk.CallDelta{{Arguments: "{}"}}}))))
	assert.ErrorContains(t, err, "the engine broke the protocol: a call has no name")
}
