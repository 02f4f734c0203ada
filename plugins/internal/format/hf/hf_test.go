package hf_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

type files = map[string]string

func write(t *testing.T, dir string, content files) {
	all := files{"config.json": `{"model_type": "x"}`}
	maps.Copy(all, content)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for name, text := range all {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
}

func open(t *testing.T, content files) *hf.Folder {
	dir := t.TempDir()
	write(t, dir, content)
	f, err := hf.Open(dir)
	require.NoError(t, err)
	return f
}

func TestChatTemplate(t *testing.T) {
	const config = "tokenizer_config.json"
	for want, content := range map[string]files{
		"":            {config: `{"chat_template": null}`},
		"plain":       {config: `{"chat_template": "plain"}`},
		"named":       {config: `{"chat_template": [{"name": "rag", "template": "no"}, {"name": "default", "template": "named"}]}`},
		"first":       {config: `{"chat_template": [{"name": "a", "template": "first"}, {"name": "b", "template": "no"}]}`},
		"file":        {config: `{"chat_template": "no"}`, "chat_template.jinja": "file"},
		"processor's": {config: `{}`, "chat_template.json": `{"chat_template": "processor's"}`},
		"tokenizer's": {config: `{"chat_template": "tokenizer's"}`, "chat_template.json": `{"chat_template": "no"}`},
	} {
		require.Equal(t, want, open(t, content).ChatTemplate)
	}
}

func TestName(t *testing.T) {
	for path, want := range map[string]string{
		"models--org--My--Model/snapshots/abc": "My--Model",
		"backup/snapshots/mine":                "mine",
	} {
		require.Equal(t, want, (&hf.Folder{Dir: filepath.Join("/hub", path)}).Name())
	}
}

func TestWeightFiles(t *testing.T) {
	const index = `{"weight_map": {"x": "b.safetensors", "y": "a.safetensors", "z": "b.safetensors"}}`
	for _, c := range []struct {
		content files
		want    []string
	}{
		{nil, []string{"model.safetensors"}},
		{files{"model.safetensors": "", "consolidated.safetensors": ""}, []string{"model.safetensors"}},
		{files{"p1.safetensors": "", "p2.safetensors": ""}, []string{"p1.safetensors", "p2.safetensors"}},
		{
			files{"model.safetensors.index.json": index, "consolidated.safetensors": ""},
			[]string{"model.safetensors.index.json", "a.safetensors", "b.safetensors"},
		},
	} {
		require.ElementsMatch(t, append(c.want, "config.json", "tokenizer.json"), open(t, c.content).Files())
	}
}

func TestNamedWeightFileIsUsed(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, files{"model.safetensors": "", "tuned.safetensors": ""})
	f, err := hf.Open(filepath.Join(dir, "tuned.safetensors"))
	require.NoError(t, err)
	require.Equal(t, []string{"config.json", "tokenizer.json", "tuned.safetensors"}, f.Files())
}

func TestQuantizationIsNamed(t *testing.T) {
	config := func(keys string) string { return `{"model_type": "llama", ` + keys + `}` }
	for want, content := range map[string]files{
		"FP8":               {"config.json": config(`"text_config": {"quantization_config": {"quant_method": "fp8"}}`)},
		"MLX":               {"config.json": config(`"quantization": {"group_size": 32, "bits": 4}, "quantization_config": {"quant_method": "mxfp4"}`)},
		"BITSANDBYTES":      {"config.json": config(`"quantization_config": {"load_in_8bit": true}`)},
		"an unnamed method": {"config.json": config(`"quantization_config": {"bits": 4}, "quantization": "yes"`)},
		"GPTQ":              {"quantize_config.json": "{}"},
		"AWQ":               {"quant_config.json": "{}"},
		"ModelOpt":          {"hf_quant_config.json": "{}"},
		"":                  {"quantize_config.json": "{}", "model.safetensors": "the tensors decide"},
	} {
		require.Equal(t, want, open(t, content).Quantization)
	}
}

func TestMistralsOwnWeightsAreNotTaken(t *testing.T) {
	f := open(t, files{"consolidated.safetensors": "x"})
	require.Contains(t, f.Files(), hf.WeightsFile)
	_, err := f.Weights()
	require.ErrorContains(t, err, "Mistral's own layout")
}

func TestRopeSpellings(t *testing.T) {
	linear := hf.Rope{Type: "linear", Theta: 5, Factor: 2, Truncate: true}
	for keys, want := range map[string]hf.Rope{
		`"rope_scaling": null`: {Type: "default", Theta: 10000, Truncate: true},
		`"rope_theta": 5, "rope_scaling": {"type": "linear", "factor": 2}`:                                              linear,
		`"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 5}, "rope_scaling": null`:                linear,
		`"rope_parameters": {"rope_type": "default", "rope_theta": 5}, "rope_scaling": {"type": "linear", "factor": 2}`: linear,
	} {
		got, err := open(t, files{"config.json": `{"model_type": "x", ` + keys + `}`}).Rope(hf.Rope{})
		require.NoError(t, err)
		require.Equal(t, want, got, keys)
	}
}

func TestVocabulary(t *testing.T) {
	content := files{
		"config.json":             `{"model_type": "x", "bos_token_id": 0, "eos_token_id": 1}`,
		"generation_config.json":  `{"bos_token_id": null, "eos_token_id": [0, 4, 99]}`,
		"special_tokens_map.json": `{"eos_token": {"content": "</s>", "lstrip": false}}`,
		"tokenizer.json": `{
			"added_tokens": [{"id": 3, "content": "<s>", "special": true}, {"id": 4, "content": "</s>"}],
			"post_processor": {"type": "Sequence", "processors": [
				{"type": "ByteLevel"},
				{"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}]},
			"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"], "b a"]}}`,
	}
	read := func() *hf.Vocabulary {
		tokenizer, err := open(t, content).Tokenizer()
		require.NoError(t, err)
		v, err := tokenizer.Vocabulary(6)
		require.NoError(t, err)
		return v
	}
	require.Equal(t, &hf.Vocabulary{
		Tokens: []hf.Token{
			{Text: "a"}, {Text: "b"}, {Text: "ab"},
			{Text: "<s>", Added: true, Matching: hf.Matching{Special: true}}, {Text: "</s>", Added: true, Matching: hf.Matching{Special: true}}, {},
		},
		Merges: []string{"a b", "b a"},
		BOS:    3, AddBOS: true, EOS: []int{4, 0}, Unknown: -1, Pad: -1, Mask: -1,
	}, read())

	content["tokenizer_config.json"] = `{"add_bos_token": false}`
	require.False(t, read().AddBOS)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	f := open(t, files{"config.json": "\uFEFF{\"model_type\": \"y\"}\r\n", "chat_template.jinja": "\uFEFFé"})
	require.Equal(t, []string{"y", "é"}, []string{f.Architecture, f.ChatTemplate})
	for name, content := range (files{"config.json": "{\"caf\xe9\": 1}", "chat_template.jinja": "caf\xe9"}) {
		dir := t.TempDir()
		write(t, dir, files{name: content})
		_, err := hf.Open(dir)
		require.ErrorContains(t, err, name+": not UTF-8")
	}
}

func TestTokensCannotShareAnID(t *testing.T) {
	tokenizer, err := open(t, files{"tokenizer.json": `{"model": {"vocab": {"a": 0, "b": 1, "c": 1}}}`}).Tokenizer()
	require.NoError(t, err)
	_, _, err = tokenizer.Tokens(2)
	require.ErrorContains(t, err, `tokens "b" and "c" both have id 1`)
}
