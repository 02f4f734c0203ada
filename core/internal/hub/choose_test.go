package hub

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTypeOf(t *testing.T) {
	for name, want := range map[string]string{
		"Qwen2.5-7B-Instruct-Q4_K_M.gguf":     "Q4_K_M",
		"llama-2-7b.q8_0.gguf":                "Q8_0",
		"ggml_model_iq4_xs.gguf":              "IQ4_XS",
		"m-Q4_K_M_imat.gguf":                  "Q4_K_M",
		"m-bf16-Q4_0.gguf":                    "Q4_0",
		"m-fp16.gguf":                         "F16",
		"m-BF16.gguf":                         "BF16",
		"m-MXFP4_MOE.gguf":                    "MXFP4_MOE",
		"Q6_K/m-00001-of-00002.gguf":          "Q6_K",
		"m-UD-Q2_K_XL-00001-of-00003.gguf":    "UD-Q2_K_XL",
		"seq2seq-model-with-no-type-QwQ.gguf": "",
	} {
		require.Equal(t, want, typeOf(name), name)
	}
}

func TestChoose(t *testing.T) {
	for _, c := range []struct{ name, files, weightType, want, err string }{
		{name: "default", files: "m-F16.gguf m-Q4_K_M.gguf m-Q8_0.gguf config.json", want: "m-Q8_0.gguf"},
		{name: "fallback", files: "m-F16.gguf m-Q2_K.gguf m-Q4_K_M.gguf mmproj-Q8_0.gguf", want: "m-Q4_K_M.gguf"},
		{name: "last resort", files: "imatrix.gguf m-IQ2_M.gguf", want: "m-IQ2_M.gguf"},
		{name: "no type in the name", files: "model.gguf", want: "model.gguf"},
		{name: "whole type", files: "m-Q4_K_M.gguf m-Q4_K.gguf", weightType: "Q4_K", want: "m-Q4_K.gguf"},
		{name: "F16 is not BF16", files: "m-BF16.gguf m-fp16.gguf", weightType: "F16", want: "m-fp16.gguf"},
		{name: "plain before mix", files: "m-UD-Q4_K_M.gguf m-Q4_K_M.gguf", weightType: "Q4_K_M", want: "m-Q4_K_M.gguf"},
		{name: "mix", files: "m-UD-Q4_K_XL.gguf", weightType: "Q4_K_XL", want: "m-UD-Q4_K_XL.gguf"},
		{name: "largest", files: "a-Q8_0.gguf larger-Q8_0.gguf z-Q8_0.gguf", want: "larger-Q8_0.gguf"},
		{
			name:  "small files",
			files: "1_Pooling/config.json README.md chat.jinja config.json m-Q8_0.gguf m.safetensors onnx/config.json tokenizer.model",
			want:  "1_Pooling/config.json chat.jinja config.json tokenizer.model",
		},
		{name: "GGUF beside safetensors", files: "config.json m-Q4_0.gguf m.safetensors", weightType: "Q4_0", want: "m-Q4_0.gguf"},
		{name: "type to convert to", files: "config.json m-Q4_0.gguf m.safetensors", weightType: "F16", want: "config.json"},
		{name: "unknown type", files: "m-Q8_0.gguf m-Q4_0.gguf mmproj-F16.gguf", weightType: "F16", err: "no GGUF of type F16, only Q4_0, Q8_0"},
		{name: "missing part", files: "m-Q8_0-00002-of-00002.gguf", err: "missing: m-Q8_0-00001-of-00002.gguf"},
		{name: "no model", files: "README.md mmproj-F16.gguf", err: "neither a GGUF model nor"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := listing{}
			for name := range strings.FieldsSeq(c.files) {
				files[name] = file{Size: int64(len(name))}
			}
			got, err := choose(files, c.weightType)
			if c.err != "" {
				require.ErrorContains(t, err, c.err)
				return
			}
			require.NoError(t, err)
			require.Equal(t, strings.Fields(c.want), got.files)
		})
	}
}
