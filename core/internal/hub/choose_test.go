package hub

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChoose(t *testing.T) {
	for _, c := range []struct{ name, files, weightType, want, err string }{
		{name: "default", files: "m-F16.gguf m-Q4_K_M.gguf m-Q8_0.gguf config.json", want: "m-Q4_K_M.gguf"},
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
		{name: "stale index", files: "config.json model.safetensors model.safetensors.index.json", want: "config.json"},
		{name: "GGUF beside safetensors", files: "config.json m-Q4_0.gguf m.safetensors", weightType: "Q4_0", want: "m-Q4_0.gguf"},
		{name: "type to convert to", files: "config.json m-Q4_0.gguf m.safetensors", weightType: "F16", want: "config.json"},
		{name: "unknown type", files: "m-Q8_0.gguf m-Q4_0.gguf mmproj-F16.gguf", weightType: "F16", err: "no GGUF of type F16, only Q4_0, Q8_0"},
		{name: "missing part", files: "m-Q8_0-00002-of-00002.gguf", err: "missing: m-Q8_0-00001-of-00002.gguf"},
		{name: "no model", files: "README.md", err: "neither a GGUF model nor"},
		{name: "only side files", files: "config.json mmproj-F16.gguf mtp-m-Q8_0.gguf", err: "mmproj-F16.gguf, mtp-m-Q8_0.gguf. To take one, name it as org/repo:FILE"},
		{name: "a side file's type", files: "m-Q8_0.gguf mtp-m-Q4_0.gguf", weightType: "Q4_0", err: "no GGUF of type Q4_0, only Q8_0"},
		{name: "stray safetensors", files: "head.safetensors m-Q4_0.gguf stats.json", want: "m-Q4_0.gguf"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := listing{}
			for name := range strings.FieldsSeq(c.files) {
				files[name] = file{Size: int64(len(name))}
			}
			got, err := chooser{Source: Source{Repo: testRepo, Type: c.weightType}}.choose(files)
			if c.err != "" {
				require.ErrorContains(t, err, c.err)
				return
			}
			require.NoError(t, err)
			require.Equal(t, strings.Fields(c.want), got.files)
		})
	}
}
