package engine

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/mtmd"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

var visionModels = map[string]func(testing.TB) (string, string){
	"tiles": testmodel.SmolVLM, "non-causal": testmodel.Gemma3Vision, "M-RoPE": testmodel.Qwen2VL,
}

func visionSpec(model, projector string) sdk.ModelSpec {
	return sdk.ModelSpec{Source: sdk.Source{Path: model}, Context: 700, KVTokens: 1000, Options: sdk.Values{"projector": projector}}
}

// reply is greedy, with every token's whole distribution.
type reply struct {
	tokens []sdk.Token
	usage  sdk.Usage
	err    error
}

func generate(t *testing.T, b sdk.Backend, n int, prompt sdk.Prompt, adapters ...sdk.Adapter) (r reply) {
	result, err := b.Generate(t.Context(), &sdk.Request{
		Prompt: prompt, Adapters: adapters, MaxTokens: sdk.Some(n), IgnoreEOS: true,
		Logprobs: sdk.Some(testmodel.VocabSize), Sampling: sdk.Sampling{Temperature: sdk.Some(0.0)},
	}, func(e sdk.Event) error {
		if d, ok := e.(sdk.Delta); ok {
			r.tokens = append(r.tokens, d.Tokens...)
		}
		return nil
	})
	r.usage, r.err = result.Usage, err
	return r
}

// distance is the largest difference between a token's log probabilities and those of the logits.
func distance(token sdk.Token, logits []float32) (worst float64) {
	norm := sample.LogSumExp(logits)
	for _, candidate := range token.Top {
		worst = max(worst, math.Abs(candidate.Logprob-(float64(logits[candidate.ID])-norm)))
	}
	return worst
}

// requireAsLibmtmd compares a reply with libmtmd's own decoding and evaluation of the whole prompt, in a fresh context.
func requireAsLibmtmd(t *testing.T, model llama.Model, projector string, prompt sdk.Prompt, r reply) {
	require.NoError(t, r.err)
	require.NotEmpty(t, r.tokens)
	visionParams, params := mtmd.ContextParamsDefault(), abi.ContextDefaultParams()
	visionParams.UseGPU, visionParams.Warmup, visionParams.Threads = false, false, 1
	params.NCtx, params.NThreads, params.NThreadsBatch, params.FlashAttentionType = 1024, 1, 1, llama.FlashAttentionTypeDisabled
	encoder, err := mtmd.InitFromFile(projector, model, visionParams)
	require.NoError(t, err)
	defer func() { require.NoError(t, mtmd.Free(encoder)) }()
	context, err := abi.InitFromModel(model, params)
	require.NoError(t, err)
	defer func() { require.NoError(t, llama.Free(context)) }()

	// yzma's binding overruns its options, which grow with each version. They are for video, so zeros do.
	type options struct{ Unused [8]uint64 }
	var decode func(_ mtmd.Context, file *byte, size int, placeholder bool, _ options) struct{ Bitmap, Video uintptr }
	require.NoError(t, abi.LoadMtmd(map[string]any{"mtmd_helper_bitmap_init_from_buf": &decode}))

	var (
		text    strings.Builder
		bitmaps []mtmd.Bitmap
		end     llama.Pos
	)
	for _, part := range prompt {
		if text.WriteString(part.Text); part.Image != nil {
			text.WriteString(mtmd.DefaultMarker())
			bitmap := mtmd.Bitmap(decode(encoder, &part.Image[0], len(part.Image), false, options{}).Bitmap)
			defer mtmd.BitmapFree(bitmap)
			bitmaps = append(bitmaps, bitmap)
		}
	}
	chunks, cells := mtmd.InputChunksInit(), uint64(0)
	defer mtmd.InputChunksFree(chunks)
	require.Zero(t, mtmd.Tokenize(encoder, chunks, mtmd.NewInputText(text.String(), false, false), bitmaps))
	for i := range mtmd.InputChunksSize(chunks) {
		cells += mtmd.InputChunkGetNTokens(mtmd.InputChunksGet(chunks, i))
	}
	require.EqualValues(t, cells, r.usage.Prompt)
	require.Zero(t, mtmd.HelperEvalChunks(encoder, context, chunks, 0, 0, 512, true, &end))

	batch := llama.BatchInit(1, 0, 1)
	defer func() { require.NoError(t, llama.BatchFree(batch)) }()
	for i, token := range r.tokens {
		logits, _ := llama.GetLogitsIth(context, -1, testmodel.VocabSize)
		require.Len(t, token.Top, testmodel.VocabSize)
		require.Less(t, distance(token, logits), tolerance, "token %d, after %d cached", i, r.usage.Cached.Or(0))
		batch.NTokens = 0
		require.NoError(t, batch.Add(llama.Token(token.ID), end+llama.Pos(i), []llama.SeqId{0}, true))
		status, _ := llama.Decode(context, batch)
		require.Zero(t, status)
	}
}

func TestImagesAgreeWithLibmtmd(t *testing.T) {
	wide, other, tall := testmodel.Noise(t, 1, 64, 40), testmodel.Noise(t, 2, 64, 40), testmodel.Noise(t, 3, 120, 160)
	show := func(image []byte, question string) sdk.Prompt {
		return sdk.Prompt{{Text: "look"}, {Image: image}, {Text: question}}
	}
	for name, files := range visionModels {
		t.Run(name, func(t *testing.T) {
			model, projector := files(t)
			b, err := openSpec(t, visionSpec(model, projector))
			require.NoError(t, err)
			require.True(t, b.Info().Abilities.Images)
			oracle := testmodel.Load(t, model)
			ask := func(prompt sdk.Prompt) reply {
				r := generate(t, b, 3, prompt)
				requireAsLibmtmd(t, oracle, projector, prompt, r)
				return r
			}
			first := ask(show(wide, "what"))
			ids, err := b.(sdk.Tokenizer).Tokenize(t.Context(), show(wide, "what"))
			require.NoError(t, err)
			require.Len(t, ids, first.usage.Prompt)

			require.Equal(t, sdk.Some(len(ids)-1), ask(show(wide, "what")).usage.Cached)
			require.Equal(t, sdk.Some(len(ids)-2), ask(show(wide, "where")).usage.Cached)
			changed := ask(show(other, "what"))
			require.Equal(t, sdk.Some(slices.Index(ids, 0)), changed.usage.Cached)
			require.NotEqual(t, first.tokens[0].Top, changed.tokens[0].Top)

			// These do not all fit in the pool, and one has more cells than a batch.
			prompts := []sdk.Prompt{
				append(show(wide, "what"), show(tall, "and")...), append(show(tall, "a"), show(wide, "b")...), show(tall, "c"), {{Text: "no image"}},
			}
			replies := make([]reply, len(prompts))
			var all sync.WaitGroup
			for i, prompt := range prompts {
				all.Go(func() { replies[i] = generate(t, b, 12, prompt) })
			}
			all.Wait()
			runtime.GC() // Nothing that is freed by hand may be freed again.
			for i, prompt := range prompts {
				requireAsLibmtmd(t, oracle, projector, prompt, replies[i])
			}
		})
	}
}

func TestNoImageHarmsTheEngine(t *testing.T) {
	for name, files := range visionModels {
		t.Run(name, func(t *testing.T) {
			b, err := openSpec(t, visionSpec(files(t)))
			require.NoError(t, err)
			ask := func(image []byte) error { return generate(t, b, 1, sdk.Prompt{{Image: image}, {Text: "a"}}).err }
			whole := testmodel.Noise(t, 1, 30, 30)
			require.Equal(t, sdk.Invalid, sdk.AsError(ask(whole[:len(whole)/2])).Kind)
			for _, size := range [][2]int{{1, 1}, {100, 1}, {1, 100}, {3, 7}} {
				if err := ask(testmodel.Noise(t, 1, size[0], size[1])); err != nil {
					require.ErrorContains(t, err, "this model cannot take an image of")
				}
			}
			require.NoError(t, ask(whole))
		})
	}
}

func TestProjectorsThatDoNotFit(t *testing.T) {
	model, projector := testmodel.SmolVLM(t)
	_, cut := testmodel.SmolVLM(t)
	for message, files := range map[string][2]string{
		"for another model":         {testmodel.Real(t, "Q8_0"), projector},
		"no image encoder":          {model, model},
		"no such file":              {model, projector + ".missing"},
		"truncated: tensor":         {model, truncated(t, cut)},
		"unable to find tensor mm.": {model, testmodel.ProjectorWithout(t, "mm.soft_emb_norm.weight")},
	} {
		err := prepareSpec(t, visionSpec(files[0], files[1]))
		require.ErrorContains(t, err, "the projector "+files[1])
		require.ErrorContains(t, err, message)
	}
	_, err := openSpec(t, visionSpec(testmodel.Llama(t), projector))
	require.ErrorContains(t, err, "lacks the marks")
}

func TestAModelThatNumbersImagesTakesOne(t *testing.T) {
	model, _ := testmodel.Qwen2VL(t)
	spec := visionSpec(model, testmodel.HunyuanProjector(t))
	spec.Context = 1000
	b, err := openSpec(t, spec)
	require.NoError(t, err)
	prompt := sdk.Prompt{{Image: testmodel.Noise(t, 1, 64, 40)}, {Text: "and"}}
	_, err = b.(sdk.Tokenizer).Tokenize(t.Context(), prompt)
	require.NoError(t, err)
	_, err = b.(sdk.Tokenizer).Tokenize(t.Context(), slices.Repeat(prompt, 2))
	require.ErrorContains(t, err, "takes only one image")
}

func TestAModelsOwnProjector(t *testing.T) {
	revision := strings.Repeat("a", 40)
	dir := filepath.Join(t.TempDir(), "snapshots", revision)
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "Q8_0"), 0o700))
	model, projector := testmodel.SmolVLM(t)
	file := filepath.Join(dir, "Q8_0", "model.gguf")
	require.NoError(t, os.Rename(model, file))
	require.NoError(t, os.Rename(projector, filepath.Join(dir, "mmproj-F32.gguf")))
	sees := func(source sdk.Source, options sdk.Values) bool {
		info, err := inspect(t.Context(), sdk.ModelSpec{Source: source, Options: options})
		require.NoError(t, err)
		return info.Abilities.Images
	}
	require.True(t, sees(sdk.Source{Path: dir}, nil))
	require.True(t, sees(sdk.Source{Path: file, Revision: revision}, nil))
	require.True(t, sees(sdk.Source{Path: file}, sdk.Values{"projector": "org/repo"}))
	require.False(t, sees(sdk.Source{Path: file}, nil))
	require.False(t, sees(sdk.Source{Path: dir}, sdk.Values{"projector": "none"}))
}
