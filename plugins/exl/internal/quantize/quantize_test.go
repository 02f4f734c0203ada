package quantize

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

func logits(t *testing.T, dir string, tokens []int32) (all []float32) {
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	weights, err := c.Weights()
	require.NoError(t, err)
	defer weights.Close()
	config := cpu.Config{Kernels: kernel.Precise(), Threads: native.NewThreads(1, 1), Sequences: 1, KVTokens: 64, KVBits: 16}
	m, err := cpu.Load(t.Context(), c.Model, weights, config)
	require.NoError(t, err)
	defer m.Close()
	rows, err := m.Step([]sched.Span{{Tokens: tokens, Rows: len(tokens)}})
	require.NoError(t, err)
	for _, row := range rows {
		all = append(all, row.Logits...)
	}
	return all
}

func errorOn(t *testing.T, tokens []int32, source, quantized string) float64 {
	return relativeError(logits(t, source, tokens), logits(t, quantized, tokens))
}

func relativeError(wanted, got []float32) float64 {
	var difference, size float64
	for i, want := range wanted {
		difference, size = difference+math.Pow(float64(got[i]-want), 2), size+math.Pow(float64(want), 2)
	}
	return math.Sqrt(difference / size)
}

func TestLayout(t *testing.T) {
	var log strings.Builder
	changes := object{"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 200, "tie_word_embeddings": true, "attention_bias": true}
	o := options(t, plainModel(t, "llama", "BF16", changes), 3.4)
	o.Log = hclog.New(&hclog.LoggerOptions{Output: &log})
	write(t, filepath.Join(o.Source, "chat_template.jinja"), "{{ messages }}")
	require.NoError(t, Run(t.Context(), o))
	require.Equal(t, []string{"chat_template.jinja", "config.json", "model.safetensors", "quantization_config.json", "tokenizer.json"}, names(t, o.Out))
	require.Regexp(t, `quantized: matrix=model.layers.1.mlp.down_proj bits=3 error=0.0\d+ done="\d+%" left=\d+s`, log.String())

	config := gjson.Parse(read(t, o.Out, hf.ConfigFile))
	require.Equal(t, "false", config.Get("tie_word_embeddings").Raw)
	require.Equal(t, `["exl3","1.6.5",3.4,6,"mul1",300]`, config.Get("quantization_config.[quant_method,version,bits,head_bits,codebook,calibration.cols]").Raw)
	stored := openShard(t, o.Out)
	for name, want := range map[string]hf.Tensor{
		"model.embed_tokens.weight":               {DType: "BF16", Shape: []int{460, 64}},
		"lm_head.trellis":                         {DType: "I16", Shape: []int{8, 32, 96}},
		"lm_head.mul1":                            {DType: "I32", Shape: []int{}},
		"model.layers.0.mlp.up_proj.trellis":      {DType: "I16", Shape: []int{8, 16, 48}},
		"model.layers.0.mlp.up_proj.suh":          {DType: "F16", Shape: []int{128}},
		"model.layers.0.mlp.up_proj.svh":          {DType: "F16", Shape: []int{256}},
		"model.layers.1.self_attn.k_proj.trellis": {DType: "I16", Shape: []int{8, 8, 64}},
		"model.layers.1.self_attn.k_proj.bias":    {DType: "F16", Shape: []int{128}},
	} {
		require.Equal(t, want, hf.Tensor{DType: stored.Tensors[name].DType, Shape: stored.Tensors[name].Shape}, name)
	}
	require.NotContains(t, stored.Tensors, "model.layers.0.mlp.up_proj.weight")

	storage, listed := gjson.Get(read(t, o.Out, "quantization_config.json"), "tensor_storage"), 0
	require.Equal(t, `["exl3",6,2212286765]`, storage.Get("lm_head.[quant_format,bits_per_weight,mul1_multiplier]").Raw)
	for _, module := range storage.Map() {
		for name, tensor := range module.Get("stored_tensors").Map() {
			require.Equal(t, stored.Tensors[name].Data.Size(), tensor.Get("n_bytes").Int(), name)
			listed++
		}
	}
	require.Len(t, stored.Tensors, listed)
}

func TestPlainHead(t *testing.T) {
	o := options(t, plainModel(t, "llama", "BF16", object{"num_hidden_layers": 1, "tie_word_embeddings": true}), 7)
	o.HeadBits = plainBits
	require.NoError(t, Run(t.Context(), o))
	require.Equal(t, "torch.float16", gjson.Get(read(t, o.Out, "quantization_config.json"), `tensor_storage.lm_head.stored_tensors.lm_head\.weight.dtype`).Str)
	require.Less(t, typicalError(t, o.Source, o.Out), 0.05)
}

// watcher acts on each line of the log.
type watcher func(line string)

func (w watcher) Write(p []byte) (int, error) {
	w(string(p))
	return len(p), nil
}

func watch(o Options, w watcher) Options {
	o.Log = hclog.New(&hclog.LoggerOptions{Output: w})
	return o
}

func TestResumeGivesTheSameBytes(t *testing.T) {
	whole := options(t, plainModel(t, "llama", "BF16", object{"num_hidden_layers": 3}), 4)
	require.NoError(t, Run(t.Context(), whole))

	o := options(t, whole.Source, 4)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Run(ctx, watch(o, func(line string) {
		if strings.Contains(line, "layers.2.self_attn.k_proj") {
			require.ErrorContains(t, Run(t.Context(), o), "in use: another tacho quantize is writing there")
			cancel()
		}
	}))
	require.ErrorContains(t, err, "interrupted. The finished layers are kept")
	require.Equal(t, []string{workFolder}, names(t, o.Out))

	otherBits, otherText, otherModel := o, o, o
	otherBits.Bits, otherText.Calibration = 5, ""
	otherModel.Source = plainModel(t, "llama", "F16", object{"num_hidden_layers": 3})
	require.ErrorContains(t, Run(t.Context(), otherBits), "unfinished work with --bits 4 --head-bits 6")
	require.ErrorContains(t, Run(t.Context(), otherText), "unfinished work with other calibration text")
	require.ErrorContains(t, Run(t.Context(), otherModel), "unfinished work on another model")

	// The same text as Windows saves it, and a part cut short by a power failure.
	write(t, o.Calibration, "\uFEFF"+strings.ReplaceAll(shortText(t), "\n", "\r\n"))
	require.NoError(t, os.Truncate(filepath.Join(o.Out, workFolder, "layer-1.part"), 5000))
	var log strings.Builder
	require.NoError(t, Run(t.Context(), watch(o, func(line string) { log.WriteString(line) })))
	require.NotContains(t, log.String(), "model.layers.0.")
	require.Contains(t, log.String(), "model.layers.1.")
	require.Equal(t, names(t, whole.Out), names(t, o.Out))
	require.True(t, read(t, whole.Out, hf.WeightsFile) == read(t, o.Out, hf.WeightsFile))
}

func TestAnotherReleasesUnfinishedWorkIsDoneAgain(t *testing.T) {
	o := options(t, plainModel(t, "llama", "BF16", object{"num_hidden_layers": 2}), 5)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorContains(t, Run(ctx, watch(o, func(line string) {
		if strings.Contains(line, "layers.1.") {
			cancel()
		}
	})), "interrupted")
	write(t, filepath.Join(o.Out, workFolder, "recipe.json"), `{"bits": 5, "head_bits": 6, "model": "0a", "calibration": "0b"}`)
	var log strings.Builder
	require.NoError(t, Run(t.Context(), watch(o, func(line string) { log.WriteString(line) })))
	require.Contains(t, log.String(), "model.layers.0.")
}

func TestNothingIsKeptOfASourceThatChanges(t *testing.T) {
	whole := options(t, plainModel(t, "llama", "BF16", nil), 4)
	require.NoError(t, Run(t.Context(), whole))
	path := filepath.Join(whole.Source, hf.WeightsFile)
	original := read(t, path)
	other := original[:len(original)/2] + strings.Repeat("\x3c", len(original)-len(original)/2)

	o := options(t, whole.Source, 4)
	err := Run(t.Context(), watch(o, func(line string) {
		if strings.Contains(line, "layers.1.self_attn.q_proj") {
			write(t, path, other)
		}
	}))
	require.ErrorContains(t, err, path+": it changed while it was being read")
	write(t, path, original)
	require.NoError(t, Run(t.Context(), o))
	require.True(t, read(t, whole.Out, hf.WeightsFile) == read(t, o.Out, hf.WeightsFile))
}

func TestCalibrationRows(t *testing.T) {
	j, err := plan(Options{Source: plainModel(t, "llama", "BF16", object{"max_position_embeddings": 4096}), Out: t.TempDir(), Bits: 4, HeadBits: 6})
	require.NoError(t, err)
	rows, err := j.calibrationRows(t.Context())
	require.NoError(t, err)
	require.Greater(t, len(rows), 32)
	j.Calibration = write(t, filepath.Join(t.TempDir(), "long.txt"), strings.Repeat(defaultText(), 2))
	rows, err = j.calibrationRows(t.Context())
	require.NoError(t, err)
	require.Len(t, rows, maxRows)
	for _, row := range rows {
		require.Len(t, row, maxRowTokens)
	}
}

// A text of a few words brings few distinct inputs, which a calibrated matrix can match better than others.
func TestCalibrationFitsEveryLayerToTheText(t *testing.T) {
	const phrase = "one small red hen, "
	fitted := options(t, plainModel(t, "llama", "BF16", object{"num_hidden_layers": 2, "max_position_embeddings": 1024}), 3)
	general := options(t, fitted.Source, 3)
	write(t, fitted.Calibration, strings.Repeat(phrase, 5000/len(tokenize(t, fitted.Source, phrase))))
	require.NoError(t, Run(t.Context(), fitted))
	require.NoError(t, Run(t.Context(), general))
	tokens := tokenize(t, fitted.Source, strings.Repeat(phrase, 64))[:64]
	ours, other := errorOn(t, tokens, fitted.Source, fitted.Out), errorOn(t, tokens, fitted.Source, general.Out)
	require.Less(t, ours, 0.85*other)
}
