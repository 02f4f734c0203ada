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

// testdata/token_ids.py recorded what Hugging Face's tokenizers give.
func TestTokenIDsAreTheOriginals(t *testing.T) {
	t.Parallel()
	recorded, base := gjson.Parse(readFile(t, "testdata/token_ids.json")), filepath.Join(t.TempDir(), "base")
	randomModel(t, base, object{
		"vocab_size": 600, "num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1, "num_key_value_heads": 1,
	}, "-plain", "F16")
	folder := func(kind string) string {
		dir := patchedFolder(t, base, "generation_config.json", object{"eos_token_id": []int{40, 41, 42, 43}})
		var tokenizer object
		require.NoError(t, json.Unmarshal([]byte(readFile(t, inRepository("plugins/exl/internal/tokenizer/testdata", kind+".json"))), &tokenizer))
		for name, content := range map[string]object{
			"tokenizer.json":        tokenizer.with(object{"added_tokens": recorded.Get("kinds." + kind + ".added_tokens").Value()}),
			"tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": true},
		} {
			data, err := json.Marshal(content)
			require.NoError(t, err)
			require.NoError(t, os.Remove(filepath.Join(dir, name)))
			writeFile(t, filepath.Join(dir, name), string(data))
		}
		return dir
	}

	for _, c := range []struct{ kind, weights, named, engine string }{
		{"tekken", ":Q4_0", "", "ggml"}, {"llama3", "", "", "ggml"}, {"digits", "", "", "ggml"},
		{"tekken", "", "exl", "exl"}, {"qwen", "", "", "exl"}, {"mistral", "", "", "exl"}, {"llama2", "", "", "exl"}, {"gemma", "", "", "exl"},
	} {
		t.Run(c.kind+" on "+c.engine, func(t *testing.T) {
			on := &setup{engine: c.engine, named: c.named != ""}
			s := on.serveSource(t, folder(c.kind)+c.weights, "context=256")
			require.Equal(t, c.engine, s.fetch(t, "/v1/models").Get("data.0.engine").Str)
			ids := func(text string, addBOS bool) string {
				return s.ok(t, "/tokenize", object{"content": text, "add_special": addBOS}).last("tokens").Raw
			}
			bos := strings.TrimSuffix(ids("<s>", false), "]")
			for i, text := range recorded.Get("texts").Array() {
				want := recorded.Get(fmt.Sprintf("kinds.%s.ids.%d", c.kind, i)).Raw
				require.Equal(t, want, ids(text.Str, false), "%+q", text.Str)
				if !strings.HasPrefix(strings.TrimSpace(text.Str), "<s>") {
					require.Equal(t, bos+","+want[1:], ids(text.Str, true), "%+q after BOS", text.Str)
				}
			}
			fifthEnd := s.ok(t, completionsRoute, object{"prompt": "the", "max_tokens": 3, "logit_bias": object{"43": 100}})
			require.Equal(t, "stop", fifthEnd.finish())
		})
	}
}
