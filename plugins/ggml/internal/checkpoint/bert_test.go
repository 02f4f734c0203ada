package checkpoint_test

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/ollama/ollama/fs/safetensors"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

// tinyBERT writes a small embedding model, with pairs of texts replaced in its JSON files.
func tinyBERT(t testing.TB, replacements ...string) string {
	dir, replacer := t.TempDir(), strings.NewReplacer(replacements...)
	for name, content := range map[string]string{
		"config.json": `{"architectures": ["BertModel"], "vocab_size": 9, "hidden_size": 32, "intermediate_size": 32,
			"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_act": "gelu"}`,
		"tokenizer.json": `{"normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true},
			"pre_tokenizer": {"type": "BertPreTokenizer"}, "added_tokens": [{"id": 1, "content": "[CLS]", "special": true}],
			"model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
				"vocab": {"[UNK]": 0, "[SEP]": 2, "cafe": 3, "café": 4, "Cafe": 5, "Café": 6, "##s": 7}}}`,
		"modules.json":              `[{"type": "models.Transformer"}, {"type": "models.Pooling", "path": "1_Pooling"}, {"type": "models.Normalize"}]`,
		"1_Pooling/config.json":     `{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}`,
		"sentence_bert_config.json": `{"do_lower_case": false}`,
	} {
		content = replacer.Replace(content)
		require.True(t, json.Valid([]byte(content)), content)
		put(t, dir, name, content)
	}
	m := &tiny{dtype: "F32", shapes: map[string][]int32{}}
	for name, rows := range map[string]int32{"word": 9, "token_type": 2, "position": 512} {
		m.shapes["embeddings."+name+"_embeddings.weight"] = []int32{rows, 32}
	}
	for name := range strings.FieldsSeq(`embeddings.LayerNorm .attention.self.query .attention.self.key .attention.self.value
		.attention.output.dense .attention.output.LayerNorm .intermediate.dense .output.dense .output.LayerNorm`) {
		if name[0] == '.' {
			name = "encoder.layer.0" + name
		}
		if m.shapes[name+".weight"], m.shapes[name+".bias"] = []int32{32, 32}, []int32{32}; strings.HasSuffix(name, "Norm") {
			m.shapes[name+".weight"] = []int32{32}
		}
	}
	var tensors []*safetensors.TensorData
	for name := range m.shapes {
		tensors = append(tensors, m.tensor(name))
	}
	data, err := io.ReadAll(safetensors.BuildPackedSafetensorsReader(tensors))
	require.NoError(t, err)
	put(t, dir, "model.safetensors", string(data))
	return dir
}

func TestBERTKeepsItsPooling(t *testing.T) {
	bare := tinyBERT(t)
	require.NoError(t, os.Remove(filepath.Join(bare, "modules.json")))
	for dir, want := range map[string]llama.PoolingType{
		tinyBERT(t): llama.PoolingTypeCLS,
		tinyBERT(t, `"pooling_mode_cls_token": true`, `"pooling_mode": "mean"`): llama.PoolingTypeMean,
		bare: llama.PoolingTypeMean,
	} {
		before := inspect(t, sdk.Source{Path: dir})
		require.Equal(t, want, before.Encoder.Pooling)
		path, stages := prepare(t, sdk.Source{Path: dir}, t.TempDir())
		require.Equal(t, []string{"converting to F16"}, stages)
		require.Equal(t, before.Encoder, inspect(t, sdk.Source{Path: path}).Encoder)
	}
}

func TestBERTKeepsItsCaseAndAccents(t *testing.T) {
	const lower = `"lowercase": true`
	for want, replacements := range map[llama.Token][]string{
		3: nil,
		4: {lower, `"lowercase": false`, `"do_lower_case": false`, `"do_lower_case": true`},
		5: {lower, `"lowercase": false, "strip_accents": true`},
		6: {lower, `"lowercase": false`},
	} {
		vocab := llama.ModelGetVocab(testmodel.Load(t, toF16(t, tinyBERT(t, replacements...))))
		require.Equal(t, []llama.Token{1, want, 7, 0, 2}, llama.Tokenize(vocab, "Cafés x", true, false))
	}
}

func TestOtherBERTsAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{`"gelu"`, `"relu"`, "only gelu"},
		{`"hidden_act": "gelu"`, `"position_embedding_type": "relative_key"`, "only absolute"},
		{"BertModel", "BertForSequenceClassification", "one label"},
		{"models.Normalize", "models.Dense", "a Dense module"},
		{`tokens": false`, `tokens": true`, `pooling mode "cls+mean"`},
		{`"WordPiece"`, `"Unigram"`, "only WordPiece"},
		{`chars": true`, `chars": false`, "differs from BERT's"},
		{`"special": true`, `"special": false`, "not special"},
		{`"##s"`, `"##▁cafe"`, "no spelling of its own"},
		{`"[SEP]"`, `"</s>"`, `no "[SEP]"`},
	} {
		requireRefused(t, sdk.Source{Path: tinyBERT(t, c[0], c[1])}, sdk.Unsupported, c[2])
	}
	requireRefused(t, sdk.Source{Path: tinyBERT(t, `"1_Pooling"`, `"../1_Pooling"`)}, sdk.Invalid, "outside the folder")
	requireRefused(t, sdk.Source{Path: tinyBERT(t, `"1_Pooling"`, `"2_Pooling"`)}, sdk.Invalid, "2_Pooling/config.json: missing")
}
