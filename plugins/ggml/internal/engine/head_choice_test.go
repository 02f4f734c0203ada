package engine

import (
	"os"
	"runtime"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

const noHeadWarning = "the model serves without its MTP head"

// requireHeadDropped checks that the model loads without its head, and fails to load if the config requires the head.
func requireHeadDropped(t *testing.T, spec sdk.ModelSpec, cause string) {
	warnings := recordWarnings(t)
	b, m := openModel(t, spec)
	require.IsType(t, &model{}, m)
	require.Regexp(t, noHeadWarning+".*"+cause, warnings.String())
	require.NoError(t, generate(t, b, 3, sdk.Prompt{{Tokens: tokens(1, 9)}}).err)

	spec.Draft.MTP = true
	require.Regexp(t, cause, prepareSpec(t, spec))
}

func TestAnMTPHeadThatDoesNotFit(t *testing.T) {
	inside, beside := headCase{"step35", testmodel.MTPInside}, headCase{"step35", testmodel.MTPBeside}
	assistant := headCase{"gemma4-dense", testmodel.MTPBeside}
	for cause, c := range map[string]struct {
		headCase
		testmodel.Change
	}{
		"blk.3.nextn.enorm.weight' not found":   {beside, testmodel.Change{Without: `blk\.3\.nextn\.enorm`}},
		"wrong shape":                           {beside, testmodel.Change{Tensors: map[string][]int{"blk.2.nextn.eh_proj.weight": {64, 64}}}},
		"has no output.weight":                  {beside, testmodel.Change{Without: `^output\.`}},
		"block 4 lacks a feed-forward":          {inside, testmodel.Change{Without: `blk\.4\.ffn_down`}},
		"is no MTP head":                        {beside, testmodel.Change{Without: "eh_proj"}},
		"width 32, and this one's is 64":        {beside, testmodel.Change{Keys: gguf.Metadata{"embedding_length": uint32(32)}}},
		"computes no MTP head for glm4":         {headCase{"glm4-dense", testmodel.MTPInside}, testmodel.Change{}},
		"does not fit the caches":               {assistant, testmodel.Change{Keys: gguf.Metadata{"attention.head_count_kv": []int32{1, 1}}}},
		"must all count in nextn_predict_layer": {assistant, testmodel.Change{Keys: gguf.Metadata{"nextn_predict_layers": uint32(1)}}},
	} {
		t.Run(cause, func(t *testing.T) { requireHeadDropped(t, c.spec(t, c.Change), cause) })
	}
	t.Run("another model's", func(t *testing.T) {
		model, own := testmodel.WithHead(t, "step35", testmodel.MTPBeside)
		_, other := testmodel.WithHead(t, "gemma4-dense", testmodel.MTPBeside)
		require.NoError(t, os.Rename(other, own))
		requireHeadDropped(t, beside.specOf(model, own), "it is for gemma4, and the model is step35")
	})
	t.Run("half a file", func(t *testing.T) {
		model, head := testmodel.WithHead(t, "step35", testmodel.MTPBeside)
		requireHeadDropped(t, beside.specOf(model, truncated(t, head)), "truncated")
	})
	t.Run("still being written", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("only Linux tells")
		}
		model, head := testmodel.WithHead(t, "step35", testmodel.MTPBeside)
		writer, err := os.OpenFile(head, os.O_WRONLY, 0)
		require.NoError(t, err)
		defer writer.Close()
		requireHeadDropped(t, beside.specOf(model, head), "open for writing")
	})
	t.Run("GLM with M-RoPE", func(t *testing.T) {
		spec := headCase{"glm4moe-moe", testmodel.MTPInside}.spec(t, testmodel.Change{Keys: gguf.Metadata{"rope.dimension_sections": []int32{16, 24, 24, 0}}})
		if llama.Version()[0] == '0' {
			requireHeadDropped(t, spec, "a GLM that reads images")
		} else {
			loadWithHead(t, spec)
		}
	})
}

func TestAFileMayCountHeadsThatItLacks(t *testing.T) {
	spec, warnings := headCase{"step35", testmodel.MTPInside}.spec(t, testmodel.Change{Without: `^blk\.[2-4]\.`}), recordWarnings(t)
	_, m := openModel(t, spec)
	require.IsType(t, &model{}, m)
	require.Empty(t, warnings.String())
	spec.Draft.MTP = true
	require.ErrorContains(t, prepareSpec(t, spec), "has no MTP head")
}

func TestADraftHeadThatDoesNotFit(t *testing.T) {
	eagle, dflash := headCase{"step35", testmodel.EAGLE3}, headCase{"gemma4-dense", testmodel.DFlash}
	require.ErrorContains(t, prepareSpec(t, eagle.spec(t)), "does not show the layers of step35")
	eagle.model = "gemma4-dense"
	keys := func(key string, value any) testmodel.Change { return testmodel.Change{Keys: gguf.Metadata{key: value}} }
	tensor := func(name string, shape ...int) testmodel.Change {
		return testmodel.Change{Tensors: map[string][]int{name: shape}}
	}
	for cause, c := range map[string]struct {
		headCase
		testmodel.Change
	}{
		"the layers [0 1 7], and the model shows 0 to 6": {eagle, keys("target_layers", []int32{0, 1, 7})},
		"the layers [0 6], and the model shows 0 to 5":   {dflash, keys("target_layers", []int32{0, 6})},
		"the layers [-1 1]":                              {dflash, keys("target_layers", []int32{-1, 1})},
		"reads 2 layers":                                 {eagle, keys("target_layers", []int32{0, 1})},
		"the model's would not fit it":                   {eagle, keys("target_hidden_size", uint32(32))},
		"lacks token_embd.weight or output.weight":       {eagle, testmodel.Change{Without: `^output\.`}},
		"fewer rows than its 300 tokens":                 {eagle, tensor("token_embd.weight", 100, 64)},
		"d2t is not a list":                              {eagle, tensor("d2t", 100)},
		"fc.weight' has wrong shape":                     {dflash, tensor("fc.weight", 64, 64)},
		"block_size is 1000":                             {dflash, keys("block_size", uint32(1000))},
		"a DSpark file":                                  {dflash, tensor("markov_w1.weight", 8)},
		"a DFlash2 file":                                 {dflash, tensor("selector_hidden.weight", 8)},
	} {
		spec := c.spec(t, c.Change)
		err := prepareSpec(t, spec)
		require.ErrorContains(t, err, cause)
		require.ErrorContains(t, err, spec.Draft.Source.Path)
		require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind)
	}
}

func TestTheConfigChoosesTheHead(t *testing.T) {
	bare, mtp := testmodel.WithHead(t, "gemma4-dense", testmodel.MTPBeside)
	_, eagle := testmodel.WithHead(t, "gemma4-dense", testmodel.EAGLE3)
	source := func(path string) sdk.Source { return sdk.Source{Path: path} }
	spec := func(d sdk.Draft) sdk.ModelSpec { return sdk.ModelSpec{Source: source(bare), Context: 256, Draft: d} }

	require.Equal(t, sdk.DraftMTP, loadWithHead(t, spec(sdk.Draft{MTP: true, Source: source(mtp)})).Source())
	require.Equal(t, sdk.DraftModel, loadWithHead(t, spec(sdk.Draft{Source: source(eagle)})).Source())
	_, m := openModel(t, spec(sdk.Draft{Source: source(bare)}))
	require.IsType(t, &model{}, m, "a draft model takes the head's place")

	require.ErrorContains(t, prepareSpec(t, spec(sdk.Draft{MTP: true, Source: source(eagle)})), "is no MTP head")
	require.ErrorContains(t, prepareSpec(t, spec(sdk.Draft{NoMTP: true, Source: source(mtp)})), "is an MTP head")
	for _, path := range []string{mtp, eagle} {
		_, err := inspect(t.Context(), sdk.ModelSpec{Source: source(path)})
		require.ErrorContains(t, err, "holds only a head")
	}

	with, err := inspect(t.Context(), spec(sdk.Draft{NoNGram: true}))
	require.NoError(t, err)
	without, err := inspect(t.Context(), spec(sdk.Draft{NoNGram: true, NoMTP: true}))
	require.NoError(t, err)
	require.True(t, with.Abilities.Draft)
	require.False(t, without.Abilities.Draft)
	require.Greater(t, with.RAM.Or(0), without.RAM.Or(0))
}
