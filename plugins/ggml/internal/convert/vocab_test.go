package convert

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// vocabKeys converts one of exl's tiny tokenizers, with more special tokens from the id 590 on.
func vocabKeys(t *testing.T, kind, config, special string) gguf.Metadata {
	var file map[string]any
	require.NoError(t, hf.ReadJSON(filepath.Join("../../../exl/internal/tokenizer/testdata", kind+".json"), &file))
	for i, text := range strings.Fields(special) {
		file["added_tokens"] = append(file["added_tokens"].([]any), hf.AddedToken{ID: 590 + i, Content: text, Matching: hf.Matching{Special: true}})
	}
	data, err := json.Marshal(file)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, hf.TokenizerFile), data, 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, hf.ConfigFile), []byte(config), 0o644))
	f, err := hf.Open(dir)
	require.NoError(t, err)
	meta, err := bpeMetadata(f, 600)
	require.NoError(t, err)
	keys := gguf.Metadata{}
	for key, value := range meta {
		keys[strings.TrimPrefix(key, "tokenizer.ggml.")] = value
	}
	return keys
}

func TestGemma4sVocabularyKeys(t *testing.T) {
	keys := vocabKeys(t, "gemma", `{"model_type": "gemma4", "text_config": {"bos_token_id": 590, "eos_token_id": 591}}`, "<bos> <eos> <|tool_call> <turn|>")
	require.Subset(t, keys, gguf.Metadata{
		"model": "gemma4", "add_space_prefix": false, "add_bos_token": true, "bos_token_id": uint32(590), "eos_token_id": uint32(591),
	})
	require.Equal(t, []int32{tokenizer.Control, tokenizer.UserDefined, tokenizer.Control, tokenizer.Unused}, keys["token_type"].([]int32)[591:595])
	require.NotContains(t, keys, "eot_token_id")
}

func TestGLMsVocabularyKeys(t *testing.T) {
	keys := vocabKeys(t, "llama3", `{"model_type": "glm4_moe", "eos_token_id": 590}`, "<|endoftext|> [gMASK] <|user|> <|observation|>")
	require.Subset(t, keys, gguf.Metadata{
		"model": "gpt2", "pre": "glm4", "add_bos_token": false,
		"eos_token_id": uint32(590), "bos_token_id": uint32(591), "eot_token_id": uint32(592), "eom_token_id": uint32(593),
	})
}
