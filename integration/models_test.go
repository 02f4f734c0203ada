package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModelsAreDescribedWithoutLoading(t *testing.T) {
	onEach(t, testModelsAreDescribedWithoutLoading)
}

func testModelsAreDescribedWithoutLoading(t *testing.T, on *setup) {
	source := on.source(t)
	if on == onGGML {
		source = ggufFile(t)
	}
	s := serveConfig(t, fmt.Sprintf(`
		default_model = "org/small"
		model "by-name" { source = %q }
		model "org/small" { %s
			context = 300
			aliases = ["gpt-4o-mini"]
			defaults { max_tokens = 3 }
			options { threads = 1 }
		}`, modelOnHub(t), on.keys(source))).healthy(t)
	models := s.get(t, "/v1/models")
	small := `"` + on.engine + `","unloaded",300,true]`
	require.Equal(t, `[["by-name","ggml","unloaded",8192,true],["org/small",`+small+`,["gpt-4o-mini",`+small+`]`,
		models.last("data.#.[id,engine,status,context_length,abilities.chat]").Raw)
	require.Equal(t, `[false,true,false]`, models.last("data.1.abilities.[tools,taught_tools,reasoning]").Raw)
	require.Equal(t, 300, s.get(t, "/props").count(t, "default_generation_settings.n_ctx"))
	require.Equal(t, 8192, s.get(t, "/v1/model?model=by-name").count(t, "parameters.max_seq_len"))
	require.Equal(t, models.text, s.get(t, "/v1/model/list").text)
	require.Empty(t, s.engines(t))

	for _, name := range []any{"gpt-4o-mini", nil} {
		a := s.ok(t, completionsRoute, object{"prompt": "1, 2,", "ignore_eos": true}.with(object{"model": name}))
		require.Equal(t, "org/small", a.last("model").Str)
		require.Equal(t, 3, a.count(t, completionTokens))
	}
	require.Equal(t, strings.Replace(models.last("data.1").Raw, "unloaded", "loaded", 1), strings.TrimSpace(s.get(t, "/v1/models/org/small").text))

	encoded := s.ok(t, "/v1/token/encode", object{"text": "plum jam<|im_end|>"})
	require.Equal(t, encoded.count(t, "tokens.#"), encoded.count(t, "length"))
	tokens := object{"tokens": encoded.last("tokens").Value()}
	require.Equal(t, "plum jam<|im_end|>", s.ok(t, "/v1/token/decode", tokens).last("text").Str)
	require.Equal(t, "plum jam", s.ok(t, "/v1/token/decode", tokens.with(object{"decode_special_tokens": false})).last("text").Str)
	require.Equal(t, s.ok(t, chatRoute, object{"messages": user("Hi")}).count(t, promptTokens),
		s.ok(t, "/v1/token/encode", object{"text": user("Hi")}).count(t, "length"))
}

func TestBrokenModelsHarmNoOther(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	whole, err := os.ReadFile(ggufFile(t))
	require.NoError(t, err)
	writeFile(t, filepath.Join(folder, "empty.gguf"), "")
	writeFile(t, filepath.Join(folder, "cut.gguf"), string(whole[:20<<20]))
	writeFile(t, filepath.Join(folder, "page.gguf"), "<!DOCTYPE html><title>Not found</title>")
	writeFile(t, filepath.Join(folder, "alien.gguf"), strings.ReplaceAll(string(whole), "llama", "alien"))
	writeFile(t, filepath.Join(folder, "notes", "todo.txt"), "get a model")
	writeFile(t, filepath.Join(folder, "gpt2", "config.json"), `{"architectures":["GPT2LMHeadModel"],"model_type":"gpt2"}`)
	causes := map[string]string{
		"gone.gguf": "no such file", "empty.gguf": "empty", "cut.gguf": "truncated", "page.gguf": "GGUF",
		"alien.gguf": "unknown model architecture", "notes": "no model", "gpt2": "GPT2LMHeadModel",
	}
	hcl := fmt.Sprintf("model \"good\" {\n source = %q\n context = 256\n options { threads = 1 }\n}\n", ggufFile(t))
	for name := range causes {
		hcl += fmt.Sprintf("model %q {\n source = %q\n preload = %v\n}\n", name, filepath.Join(folder, name), name == "cut.gguf")
	}
	s := serveConfig(t, hcl)
	for name, cause := range causes {
		a := s.post(t, chatRoute, object{"model": name, "messages": user("Hi"), "stream": true})
		require.Equal(t, http.StatusServiceUnavailable, a.status, name)
		require.NotEmpty(t, a.header.Get("Retry-After"))
		_, after, named := strings.Cut(a.last("error.message").Str, filepath.Join(folder, name))
		require.True(t, named, a.text)
		require.Contains(t, after, cause)
	}
	s.ok(t, chatRoute, object{"model": "good", "messages": user("Hi"), "max_tokens": 1})
	require.Equal(t, 8, s.get(t, "/v1/models").count(t, "data.#"))
	require.Equal(t, "ok", s.get(t, "/health").last("status").Str)
	require.Contains(t, s.post(t, chatRoute, object{"messages": user("Hi")}).last("error.message").Str, "model is required")

	require.Contains(t, failure(t, "serve", filepath.Join(folder, "empty.gguf")), "empty.gguf")
}

// patchedGGUF copies the test model with the value that follows a key of its header changed.
func patchedGGUF(t *testing.T, key, from, to string) string {
	data, err := os.ReadFile(ggufFile(t))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(data), key+from))
	return writeFile(t, filepath.Join(t.TempDir(), "patched.gguf"), strings.Replace(string(data), key+from, key+to, 1))
}

func TestCommaThatStandsInForBOSIsShown(t *testing.T) {
	t.Parallel()
	comma := onGGML.shared(t).ok(t, "/tokenize", object{"content": ","}).count(t, "tokens.0")
	file := patchedGGUF(t, "bos_token_id\x04\x00\x00\x00", "\x01", string([]byte{byte(comma)}))
	s := onGGML.serveSource(t, file, "context=256")
	require.Equal(t, ",,", s.ok(t, completionsRoute, object{"prompt": "a", "max_tokens": 2, "logit_bias": [][]int{{comma, 100}}}).content(0))
}

func TestCheck(t *testing.T) {
	t.Parallel()
	file := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), `lisen = "127.0.0.1:1"
model "a" {
  source = "a.gguf"
  options {
    thread          = 2
    flash_attention = "maybe"
  }
}
model "b" {
  source = "b.gguf"
  engine = "gglm"
}`)
	lines := strings.Split(strings.TrimSpace(failure(t, "check", "--config", file)), "\n")
	require.Len(t, lines, 4)
	for i, want := range []string{`:1: .*"listen"`, `:5: .*"threads"`, `:6: .*true or false`, `:11: .*tacho-engine-gglm`} {
		require.Regexp(t, "^"+file+want, lines[i])
	}
}
