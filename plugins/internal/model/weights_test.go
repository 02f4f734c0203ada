package model_test

import (
	"io"
	"math"
	"os"
	"testing"

	"github.com/ollama/ollama/fs/safetensors"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// counting is a BF16 tensor of 0, 1, 2…
func counting(name string, shape ...int32) *safetensors.TensorData {
	size := 1
	for _, n := range shape {
		size *= int(n)
	}
	var data []byte
	for i := range size {
		bits := math.Float32bits(float32(i))
		data = append(data, byte(bits>>16), byte(bits>>24))
	}
	return safetensors.NewTensorDataFromBytes(name, "BF16", shape, data)
}

func open(t *testing.T, family, keys string, tensors ...*safetensors.TensorData) (*model.Model, *hf.Weights, error) {
	f := folder(t, family, keys)
	data, err := io.ReadAll(safetensors.BuildPackedSafetensorsReader(tensors))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(f.Path(hf.WeightsFile), data, 0o644))
	m, err := model.Describe(f)
	require.NoError(t, err)
	w, err := m.Open(f)
	if err == nil {
		t.Cleanup(func() { w.Close() })
	}
	return m, w, err
}

func TestNamesFollowTheCheckpoint(t *testing.T) {
	for body, head := range map[string]string{
		"model.": "lm_head", "model.language_model.": "lm_head", "language_model.model.": "language_model.lm_head",
	} {
		for _, family := range []string{"mistral3", "gemma3", "qwen3_5", "qwen3_5_text"} {
			m, _, err := open(t, family, "", counting(body+"norm.weight", 1))
			require.NoError(t, err)
			require.Equal(t, []string{body + "layers.0.mlp.up_proj", head}, []string{m.Layers[0].MLP.Up.Name, m.Head.Name}, family)
			require.True(t, m.Ignores("model.vision_tower.a") && m.Ignores("vision_tower.a"))
			require.False(t, m.Ignores(body+"layers.0.extra.weight"))
		}
	}
}

func TestAHeadIsFoundWhateverTheBodysPrefix(t *testing.T) {
	for body, head := range map[string]string{"language_model.model.": "lm_head", "model.language_model.": "language_model.lm_head"} {
		for _, part := range []string{".weight", ".trellis"} {
			m, _, err := open(t, "mistral3", "", counting(body+"norm.weight", 1), counting(head+part, 1))
			require.NoError(t, err)
			require.Equal(t, head, m.Head.Name)
		}
	}
}

const (
	tinyGPT = `"num_hidden_layers": 1, "hidden_size": 2, "intermediate_size": 3, "num_local_experts": 2, "num_experts_per_tok": 1`
	gateUp  = "model.layers.0.mlp.experts.gate_up_proj"
	up      = "model.layers.0.mlp.experts.1.up_proj"
)

func TestAFusedMatrixCanBeReadAgainAndInParts(t *testing.T) {
	_, w, err := open(t, "gpt_oss", tinyGPT, counting(gateUp, 2, 2, 6), counting(gateUp+"_bias", 2, 6))
	require.NoError(t, err)
	require.NotContains(t, w.Tensors, gateUp)
	read := func(name string, from, count int) []float32 {
		data := make([]byte, 2*count)
		_, err := w.Tensors[name].Data.ReadAt(data, int64(2*from))
		require.NoError(t, err)
		return hf.Floats["BF16"].DecodeAll(data)
	}
	require.Equal(t, []float32{13, 19, 15, 21, 17, 23}, read(up+".weight", 0, 6))
	require.Equal(t, []float32{19, 15}, read(up+".weight", 1, 2))
	require.Equal(t, []float32{7, 9, 11}, read(up+".bias", 0, 3))
}

func TestBadFusedTensors(t *testing.T) {
	for message, tensors := range map[string][]*safetensors.TensorData{
		"gate_up_proj has shape [2 6 2], but config.json implies [2 2 6]": {counting(gateUp, 2, 6, 2)},
		"gate_up_proj_scales has type BF16, not U8":                       {counting(gateUp+"_scales", 1)},
		"gate_up_proj has type U8, not BF16":                              {safetensors.NewTensorDataFromBytes(gateUp, "U8", []int32{1}, []byte{0})},
		"up_proj.weight is stored twice":                                  {counting(gateUp, 2, 2, 6), counting(up+".weight", 3, 2)},
	} {
		_, _, err := open(t, "gpt_oss", tinyGPT, tensors...)
		require.ErrorContains(t, err, message)
	}
}
