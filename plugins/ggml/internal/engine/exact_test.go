package engine

import (
	"strings"
	"sync"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/exacttest"
	"github.com/tacho/tacho/sdk"
)

func requireOwnKernels(t *testing.T) {
	if isa.Best() == isa.Go {
		t.Skip("ggml's own kernels run on this processor, and they are not exact")
	}
}

func TestRepliesAreExact(t *testing.T) {
	requireOwnKernels(t)
	usual := []llama.GGMLType{llama.GGMLTypeQ4_K, llama.GGMLTypeQ6_K, llama.GGMLTypeQ4_K, llama.GGMLTypeQ4_K}
	others := []llama.GGMLType{
		llama.GGMLTypeQ5_K, llama.GGMLTypeIQ4_XS, llama.GGMLTypeIQ4_NL, llama.GGMLTypeQ5_0, llama.GGMLTypeQ5_1, llama.GGMLTypeQ4_0,
		llama.GGMLTypeMXFP4, llama.GGMLTypeQ8_0, llama.GGMLTypeF16, llama.GGMLTypeBF16, llama.GGMLTypeQ2_K, llama.GGMLTypeQ3_K,
	}
	draft := testmodel.Llama(t)
	var subjects []exacttest.Subject
	for _, c := range []struct {
		name string
		testmodel.Quantized
		adapter bool
	}{
		{"dense-Q4_K_M", testmodel.Quantized{Types: usual}, false},
		{"dense-others-LoRA", testmodel.Quantized{Types: others}, true},
		{"experts-Q4_K_M", testmodel.Quantized{Types: usual, Experts: 6}, false},
		{"experts-others", testmodel.Quantized{Types: others, Experts: 6}, false},
		{"window-Q4_K_M", testmodel.Quantized{Types: usual, Window: 40}, false},
	} {
		s := exacttest.Subject{Name: c.name, Plugin: Plugin(), Model: c.Write(t), Draft: draft}
		if c.adapter {
			s.Options = sdk.Values{"adapters": []string{c.Adapter(t)}}
		}
		subjects = append(subjects, s)
	}
	exacttest.Check(t, subjects...)
}

func TestEmbeddingsAreExact(t *testing.T) {
	requireOwnKernels(t)
	var texts []sdk.Part
	for _, text := range []string{"tea", strings.Repeat("plum jam, 12 jars. ", 30), "a kettle on the stove", strings.Repeat("four cups, ", 5)} {
		texts = append(texts, sdk.Part{Text: text})
	}
	for _, pooling := range []llama.PoolingType{llama.PoolingTypeLast, llama.PoolingTypeCLS} {
		model := testmodel.Qwen3Embedding(t, pooling)
		embed := func(threads int, inputs ...sdk.Part) [][]float32 {
			b, err := openSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: model}, Options: sdk.Values{"threads": threads}})
			require.NoError(t, err)
			got, err := b.(sdk.Embedder).Embed(t.Context(), &sdk.EmbedRequest{Inputs: inputs})
			require.NoError(t, err)
			return got.Vectors
		}
		for i, got := range embed(3, texts...) {
			require.Equal(t, embed(1, texts[i])[0], got, "pooling %d of text %d", pooling, i)
		}
	}
}

func TestRepliesToImagesAreExact(t *testing.T) {
	requireOwnKernels(t)
	for name, write := range visionModels {
		t.Run(name, func(t *testing.T) {
			spec := visionSpec(write(t))
			open := func(threads int) sdk.Backend {
				spec.Options["threads"] = threads
				b, err := openSpec(t, spec)
				require.NoError(t, err)
				return b
			}
			var prompts []sdk.Prompt
			var alone []reply
			for i := range 4 {
				prompts = append(prompts, sdk.Prompt{{Tokens: tokens(1, 20)}, {Image: testmodel.Noise(t, uint64(i%2), 64, 40)}, {Tokens: tokens(i, 9+i)}})
				alone = append(alone, generate(t, open(1), 8, prompts[i]))
			}
			b, cached := open(3), 0
			for range 2 {
				replies := make([]reply, len(prompts))
				var all sync.WaitGroup
				for i, prompt := range prompts {
					all.Go(func() { replies[i] = generate(t, b, 8, prompt) })
				}
				all.Wait()
				for i, got := range replies {
					require.Len(t, got.tokens, 8, got.err)
					require.Equal(t, alone[i].tokens, got.tokens)
					cached = max(cached, got.usage.Cached.Or(0))
				}
			}
			require.Greater(t, cached, 32, "no image came from the cache")
		})
	}
}
