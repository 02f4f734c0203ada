package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const tinyTokenizers = "plugins/exl/internal/tokenizer/testdata"

func tinyTokenizer(t *testing.T, kind string) (tokenizer object) {
	require.NoError(t, json.Unmarshal([]byte(readFile(t, inRepository(tinyTokenizers, kind+".json"))), &tokenizer))
	return tokenizer
}

// withTokenizer copies a model's folder, and puts those files in place of its tokenizer.json.
func withTokenizer(t *testing.T, base string, files map[string]any) string {
	dir := patchedFolder(t, base, "generation_config.json", object{"eos_token_id": []int{40, 41, 42, 43}, "suppress_tokens": []int{44}})
	require.NoError(t, os.Remove(filepath.Join(dir, "tokenizer.json")))
	require.NoError(t, os.Remove(filepath.Join(dir, "tokenizer_config.json")))
	writeFile(t, filepath.Join(dir, "tokenizer_config.json"), `{"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": true}`)
	for name, content := range files {
		if _, raw := content.(string); !raw {
			data, err := json.Marshal(content)
			require.NoError(t, err)
			content = string(data)
		}
		writeFile(t, filepath.Join(dir, name), content.(string))
	}
	return dir
}

func (s *server) tokenIDs(t *testing.T, text string, addBOS bool) gjson.Result {
	return s.ok(t, "/tokenize", object{"content": text, "add_special": addBOS}).last("tokens")
}

// pushedTo asks for three tokens, with a bias towards one that nothing outweighs.
func (s *server) pushedTo(t *testing.T, id string) (finish, text string) {
	r := s.ok(t, completionsRoute, object{"prompt": "the", "max_tokens": 3, "logit_bias": object{id: 100}})
	return r.finish(), r.last("choices.0.text").Str
}

// smallVocabularyFolder is a tiny plain model that is wide enough for the tiny tokenizers.
func smallVocabularyFolder(t *testing.T) string {
	makingModels.Lock()
	defer makingModels.Unlock()
	folder := filepath.Join(scratch, "small-vocabulary")
	if _, err := os.Stat(folder); err != nil {
		randomModel(t, folder, object{
			"vocab_size": 600, "num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1, "num_key_value_heads": 1,
		}, "-plain", "F16")
	}
	return folder
}

// Harmony's has the most rules of its own. The engines' tests have every kind of tokenizer, without a server.
func TestTokenIDsAreTheOriginals(t *testing.T) {
	t.Parallel()
	checkTokenIDs(t, map[string][]string{"ggml": {"harmony"}, "exl": {"harmony"}})
}

// checkTokenIDs serves kinds of tokenizers on each engine. testdata/token_ids.py recorded what Hugging Face's tokenizers give.
func checkTokenIDs(t *testing.T, kindsByEngine map[string][]string) {
	recorded, base := gjson.Parse(readFile(t, "testdata/token_ids.json")), smallVocabularyFolder(t)
	serve := func(t *testing.T, engine string, files map[string]any) *server {
		s := (&setup{engine: engine, named: engine == "exl"}).serveSource(t, withTokenizer(t, base, files), "context=256")
		require.Equal(t, engine, s.fetch(t, "/v1/models").Get("data.0.engine").Str)
		return s
	}

	for engine, kinds := range kindsByEngine {
		for _, kind := range kinds {
			t.Run(kind+" on "+engine, func(t *testing.T) {
				want := recorded.Get("kinds." + kind)
				s := serve(t, engine, map[string]any{"tokenizer.json": tinyTokenizer(t, kind).with(object{"added_tokens": want.Get("added_tokens").Value()})})
				bos := strings.TrimSuffix(s.tokenIDs(t, "<s>", false).Raw, "]")
				for i, text := range recorded.Get("texts").Array() {
					ids := want.Get(fmt.Sprint("ids.", i))
					require.Equal(t, ids.Raw, s.tokenIDs(t, text.Str, false).Raw, "%+q", text.Str)
					if !strings.HasPrefix(strings.TrimSpace(text.Str), "<s>") {
						require.Equal(t, bos+","+ids.Raw[1:], s.tokenIDs(t, text.Str, true).Raw, "%+q after BOS", text.Str)
					}
					decoded := s.ok(t, "/detokenize", object{"tokens": ids.Value()}).last("content").Str
					require.Equal(t, want.Get(fmt.Sprint("decoded.", i)).Str, decoded)
				}

				finishes := map[string]string{"43": "stop"} // the fifth end token
				if kind == "harmony" {
					for token, finish := range map[string]string{"<|return|>": "stop", "<|call|>": "stop", "<|end|>": "length"} {
						finishes[s.tokenIDs(t, token, false).Get("0").Raw] = finish
					}
				}
				for id, want := range finishes {
					finish, _ := s.pushedTo(t, id)
					require.Equal(t, want, finish, id)
				}
				_, text := s.pushedTo(t, "44")
				require.NotEqual(t, s.ok(t, "/detokenize", object{"tokens": []int{44, 44, 44}}).last("content").Str, text, "it is suppressed")
			})
		}
	}
}
