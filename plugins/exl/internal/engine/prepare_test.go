package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

const (
	tinyConfig = `{"architectures": ["LlamaForCausalLM"], "vocab_size": 16, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1,
		"num_attention_heads": 1, "max_position_embeddings": 64, "rms_norm_eps": 1e-6}`
	tinyTokenizer = `{"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
		"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, "decoder": {"type": "ByteLevel"}}`
)

// tiny writes a model, and then replaces some text in its config.json and tokenizer.json.
func tiny(t *testing.T, oldAndNew ...string) sdk.Source {
	dir := testmodel.Temp(t, []byte(tinyConfig), testmodel.Options{})
	for name, text := range map[string]string{"config.json": tinyConfig, "tokenizer.json": tinyTokenizer} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.NewReplacer(oldAndNew...).Replace(text)), 0o600))
	}
	return sdk.Source{Path: dir}
}

func request(t *testing.T, spec sdk.ModelSpec) sdk.OpenRequest {
	return sdk.OpenRequest{Model: spec, Dir: t.TempDir(), Progress: func(string) {}}
}

func TestPrepareRefusesWhatCannotLoad(t *testing.T) {
	sound, cut := tiny(t), tiny(t)
	require.NoError(t, os.Truncate(filepath.Join(cut.Path, "model.safetensors"), 5000))
	for want, spec := range map[string]sdk.ModelSpec{
		`tensor model.layers.1.* is missing`: {Source: tiny(t, `layers": 1`, `layers": 2`)},
		`has shape`:                          {Source: tiny(t, `"intermediate_size": 64`, `"intermediate_size": 32`)},
		`truncated`:                          {Source: cut},
		`Alpaca`:                             {Source: tiny(t, "Llama", "Alpaca")},
		`tokenizer.json`:                     {Source: tiny(t, "BPE", "Morse")},
		`the draft model: .*truncated`:       {Source: sound, Draft: sdk.Draft{Source: cut}},
		`its vocabulary differs`:             {Source: sound, Draft: sdk.Draft{Source: tiny(t, `"a": 0, "b": 1`, `"a": 1, "b": 0`)}},
		`there is no device "tpu"`:           {Source: sound, Devices: []string{"tpu"}},
		`names cuda:0 twice`:                 {Source: sound, Devices: []string{"cuda:0", "cuda:0"}},
		`the cpu goes alone`:                 {Source: sound, Devices: []string{"cuda:0", "cpu"}},
		`^cuda:999: `:                        {Source: sound, Devices: []string{"cuda:999"}},
	} {
		t.Run(want, func(t *testing.T) {
			if want == `^cuda:999: ` {
				cudatest.Driver(t)
			}
			require.Regexp(t, want, Plugin().Prepare(t.Context(), request(t, spec)))
		})
	}
}

func TestPrepareAsksForNoMemory(t *testing.T) {
	cudatest.Driver(t)
	cudatest.Faults(t, "memory 1")
	for _, devices := range [][]string{nil, {"cuda:0"}} {
		plugin, r := Plugin(), request(t, sdk.ModelSpec{Source: tiny(t), Devices: devices, KVTokens: 1 << 40})
		require.NoError(t, plugin.Prepare(t.Context(), r))
		_, err := plugin.Open(t.Context(), r)
		require.ErrorContains(t, err, "MB are free")
	}
}

// onLog lets a test act in the middle of a load.
type onLog func()

func (f onLog) Write(line []byte) (int, error) { f(); return len(line), nil }

func TestAWriteDuringTheLoadFailsIt(t *testing.T) {
	for _, name := range []string{"config.json", "tokenizer.json", "model.safetensors"} {
		for i := range 2 {
			t.Run(name, func(t *testing.T) {
				sources := []sdk.Source{tiny(t), tiny(t)}
				path := filepath.Join(sources[i].Path, name)
				plugin, r := Plugin(), request(t, sdk.ModelSpec{Source: sources[0], Draft: sdk.Draft{Source: sources[1]}})
				require.NoError(t, plugin.Prepare(t.Context(), r))
				write := func() { require.NoError(t, os.WriteFile(path, []byte("other"), 0o600)) }
				defer hclog.SetDefault(hclog.SetDefault(hclog.New(&hclog.LoggerOptions{Output: onLog(write)})))
				_, err := plugin.Open(t.Context(), r)
				require.EqualError(t, err, path+": it changed while the model was loading")
			})
		}
	}
}
