package engine

import (
	"os"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

func prepareSpec(t *testing.T, spec sdk.ModelSpec) error {
	return Plugin().Prepare(t.Context(), openRequest(t, spec))
}

func TestPrepareRefusesWhatCannotLoad(t *testing.T) {
	with := func(keys gguf.Metadata, without ...string) sdk.Source {
		return sdk.Source{Path: testmodel.LlamaWith(t, keys, without...)}
	}
	sound, incomplete := with(nil), with(nil, "blk.1.ffn_up.weight")
	parts := testmodel.SplitLlama(t)
	require.NoError(t, os.Remove(parts[1]))
	narrowHeads := gguf.Metadata{"llama.attention.head_count": uint32(4), "llama.attention.head_count_kv": uint32(4)}
	for want, spec := range map[string]sdk.ModelSpec{
		`blk.1.ffn_up.weight`:                     {Source: incomplete},
		`ffn_up.weight`:                           {Source: sound, Draft: sdk.Draft{Source: incomplete}},
		`output_norm.weight`:                      {Source: with(gguf.Metadata{"llama.pooling_type": uint32(llama.PoolingTypeMean)}, "output_norm.weight")},
		`has wrong shape`:                         {Source: with(gguf.Metadata{"llama.feed_forward_length": uint32(96)})},
		`truncated: tensor`:                       {Source: sdk.Source{Path: truncated(t, testmodel.Llama(t))}},
		`part 2 of 2`:                             {Source: sdk.Source{Path: parts[0]}},
		`unknown model architecture: 'alpaca'`:    {Source: with(gguf.Metadata{"general.architecture": "alpaca", "alpaca.context_length": uint32(64)})},
		`unknown tokenizer`:                       {Source: with(gguf.Metadata{"tokenizer.ggml.model": "morse"})},
		`no context can be made: .*q8_0`:          {Source: with(narrowHeads), Options: sdk.Values{"kv_type": "q8"}},
		`parallel is 257, and can be at most 256`: {Source: sdk.Source{Path: testmodel.Qwen3Embedding(t, llama.PoolingTypeLast)}, Parallel: 257},
		`parallel is 300, and can be at most 256`: {Source: sound, Parallel: 300},
		`v_type "q4" needs flash attention`:       {Source: sound, Options: sdk.Values{"v_type": "q4", "flash_attention": false}},
		`micro_batch is 64, and cannot be more`:   {Source: sound, Options: sdk.Values{"batch": 32, "micro_batch": 64}},
		`each of the 40 parallel`:                 {Source: sound, Parallel: 40, Options: sdk.Values{"batch": 32}},
		`rope_scale does nothing`:                 {Source: sound, Options: sdk.Values{"rope_scaling": "none", "rope_scale": 2}},
		`is for a mixture of experts`:             {Source: sound, Options: sdk.Values{"expert_cache_mb": 1}},
		`is not a pattern and a device`:           {Source: sound, Options: sdk.Values{"tensor_overrides": []string{"ffn_up"}}},
		`missing closing \)`:                      {Source: sound, Options: sdk.Values{"tensor_overrides": []string{"ffn_(up=cpu"}}},
		`exps, which matches no tensor`:           {Source: sound, Options: sdk.Values{"tensor_overrides": []string{"exps=CPU"}}},
		`disagree on whether to use a GPU`:        {Source: sound, Options: sdk.Values{"tensor_overrides": []string{"ffn=CUDA0"}}},
		`needs flash attention`:                   {Source: sound, Options: sdk.Values{"kv_type": "q8", "flash_attention": false}},
		`"cuda:63"|cuda:63 was asked for`:         {Source: sound, Devices: []string{"cuda:63"}},
	} {
		t.Run(want, func(t *testing.T) { require.Regexp(t, want, prepareSpec(t, spec)) })
	}
	_, err := openSpec(t, sdk.ModelSpec{Source: sound, Context: 16, Parallel: 256})
	require.NoError(t, err)
}

func TestPrepareTakesNoMemoryAndAsksForNone(t *testing.T) {
	self, err := procfs.Self()
	if err != nil {
		t.Skip("the test reads /proc")
	}
	resident := func() int {
		stat, err := self.Stat()
		require.NoError(t, err)
		return stat.ResidentMemory()
	}
	gpu, path := testmodel.GPUs(t, mb/10, mb/10), testmodel.Real(t, "F16")
	spec, before := sdk.ModelSpec{Source: sdk.Source{Path: path}, Devices: bothGPUs, KVTokens: 1 << 30}, resident()
	require.NoError(t, prepareSpec(t, spec))
	require.Less(t, resident()-before, 100*mb, "the weights are 270 MB")
	require.Zero(t, gpu.Used(0)+gpu.Used(1))

	spec.Options = sdk.Values{"tensor_split": "1,1,1"}
	require.ErrorContains(t, prepareSpec(t, spec), "has 3 shares for the 2")
}
