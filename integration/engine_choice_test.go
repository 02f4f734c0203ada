package integration

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFormatChoosesTheEngine(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, fmt.Sprintf(`
		model "exl3" {
			source  = %[1]q
			context = 256
			options { kv_type = "q8" }
		}
		model "exl3-on-ggml" {
			source = %[1]q
			engine = "ggml"
		}
		model "gguf" { source = %[2]q }
		model "gguf-on-exl" {
			source = %[2]q
			engine = "exl"
		}
		model "gone" { source = "./gone" }
		model "plain" { source = %[3]q }`, exl3Folder(t), ggufFile(t), modelFolder(t)))
	require.Equal(t, `[["exl3","exl"],["exl3-on-ggml","ggml"],["gguf","ggml"],["gguf-on-exl","exl"],["gone"],["plain","ggml"]]`,
		s.get(t, "/v1/models").last("data.#.[id,engine]").Raw)

	body := object{"prompt": "a", "max_tokens": 1}
	s.ok(t, completionsRoute, body.with(object{"model": "exl3"}))
	s.await(t, "ready: model=exl3 engine=exl ")
	for model, message := range map[string]string{"exl3-on-ggml": `use engine = "exl"`, "gguf-on-exl": "GGUF"} {
		require.Contains(t, s.post(t, completionsRoute, body.with(object{"model": model})).last("error.message").Str, message)
	}
	require.Len(t, s.engines(t), 1, "those that were only asked are gone")
}

func TestCheckHoldsOptionsToTheChosenEngine(t *testing.T) {
	t.Parallel()
	var hcl string
	for i, source := range []string{exl3Folder(t), modelOnHub(t)} {
		hcl += fmt.Sprintf("model \"m%d\" {\n source = %q\n options {\n kernels = \"go\"\n stock_kernels = true\n}\n}\n", i, source)
	}
	file := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl)
	require.Regexp(t, `^\S+:5: engine "exl" has no option "stock_kernels".*\n\S+:11: engine "ggml" has no option "kernels".*\n$`,
		failure(t, "check", "--config", file))
}

// mockHub serves folders as the repositories org/NAME, on every branch.
type mockHub struct {
	url, cache string
	mu         sync.Mutex
	asked      []string
}

func serveHub(t *testing.T, folders map[string]string) *mockHub {
	hub, commit, routes := &mockHub{cache: t.TempDir()}, strings.Repeat("c", 40), http.NewServeMux()
	routes.HandleFunc("/api/models/org/{repo}/revision/{branch}", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"sha": commit})
	})
	for repo, folder := range folders {
		var tree []object
		require.NoError(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				content := readFile(t, filepath.Join(folder, name))
				id := sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))
				tree = append(tree, object{"type": "file", "path": name, "size": len(content), "oid": fmt.Sprintf("%x", id)})
			}
			return err
		}))
		routes.HandleFunc("/api/models/org/"+repo+"/tree/"+commit, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(tree) })
		files := "/org/" + repo + "/resolve/" + commit + "/"
		routes.Handle(files, http.StripPrefix(files, http.FileServer(http.Dir(folder))))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hub.mu.Lock()
		hub.asked = append(hub.asked, r.URL.Path)
		hub.mu.Unlock()
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	hub.url = server.URL
	return hub
}

// tacho returns a command that downloads only from this hub.
func (h *mockHub) tacho(t *testing.T, args ...string) *exec.Cmd {
	cmd := tacho(t, args...)
	cmd.Env = append(cmd.Env, "HF_HUB_OFFLINE=0", "HF_ENDPOINT="+h.url, "HF_HOME="+h.cache, "HF_HUB_CACHE="+h.cache, "HF_TOKEN=", "HF_TOKEN_PATH=")
	return cmd
}

func (h *mockHub) wasAskedFor(text string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.asked, func(path string) bool { return strings.Contains(path, text) })
}

func TestEXL3FromTheHub(t *testing.T) {
	t.Parallel()
	hub := serveHub(t, map[string]string{"repo": exl3Folder(t)})
	start := func(args ...string) *server { return spawn(t, hub.tacho(t, args...)).stopWithTest(t) }
	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), `model "m" {
		source = "org/repo@4bpw"
		options { stock_kernels = true }
	}`)
	start("check", "--config", config).await(t, "is valid")
	require.False(t, hub.wasAskedFor("/"), "a check asks nothing of the hub")

	s := start("serve", "--config", config).listening(t)
	require.Contains(t, s.post(t, chatRoute, say("Hi")).last("error.message").Str, `its engine is "exl", which has no option "stock_kernels"`)
	require.Equal(t, "exl", s.get(t, "/v1/models").last("data.0.engine").Str)
	require.False(t, hub.wasAskedFor(".safetensors"), "the choice needs no weights")
	start("check", "--config", config).await(t, `:3: engine "exl" has no option "stock_kernels"`)

	require.NotEmpty(t, shards(t, start("pull", "org/repo@4bpw").await(t, `(?m)^(/.*/snapshots/c+)\n`)))
	s = start(onEXL3.args("org/repo@4bpw", "context=256")...).listening(t)
	s.ok(t, chatRoute, say("Hi").with(object{"max_tokens": 1}))
}

// tinyRepository is a plain model with a tiny tokenizer, and with those keys in its config.json.
func tinyRepository(t *testing.T, keys object, files map[string]any) string {
	if files == nil {
		files = map[string]any{"tokenizer.json": tinyTokenizer(t, "digits")}
	}
	return withTokenizer(t, patchedFolder(t, smallVocabularyFolder(t), "config.json", keys), files)
}

// onlyOnEXL is an activation that llama.cpp's Llama lacks.
var onlyOnEXL = object{"hidden_act": "gelu_new"}

const noEngine = "no engine can run this model as it is; use a GGUF file of it. "

func TestWhatNoEngineRunsIsRefusedBeforeItsWeights(t *testing.T) {
	t.Parallel()
	family := func(class string, keys object) string {
		return tinyRepository(t, keys.with(object{"architectures": []string{class}}), nil)
	}
	quantized := func(method string) string {
		return tinyRepository(t, object{"quantization_config": object{"quant_method": method}}, nil)
	}
	exl3 := object{"quantization_config": object{"quant_method": "exl3"}}
	// Each repository is named after the cause of its refusal, which the error must give once.
	folders := map[string]string{
		"AlienForCausalLM": family("AlienForCausalLM", object{}),
		"OtherForCausalLM": family("OtherForCausalLM", exl3),
		"Mamba":            family("GraniteMoeHybridForCausalLM", object{"layer_types": []string{"mamba"}}),
		"mistral4":         family("Mistral3ForConditionalGeneration", object{"text_config": object{"model_type": "mistral4"}}),
		"dynamic":          tinyRepository(t, object{"rope_scaling": object{"type": "dynamic", "factor": 2}}, nil),
		"FP8":              quantized("fp8"),
		"AWQ":              quantized("awq"),
		"GPTQ":             quantized("gptq"),
		"BITSANDBYTES":     quantized("bitsandbytes"),
		"MLX":              tinyRepository(t, object{"quantization": object{"group_size": 64, "bits": 4}}, nil),
		"Unigram":          tinyRepository(t, nil, map[string]any{"tokenizer.json": object{"model": object{"type": "Unigram"}}}),
		"tekken.json":      tinyRepository(t, nil, map[string]any{"tekken.json": "{}"}),
	}
	hub := serveHub(t, folders)
	requireCause := func(cause string, args ...string) {
		output := exitWith(t, 1, hub.tacho(t, append([]string{"pull"}, args...)...))
		_, message, _ := strings.Cut(output, noEngine)
		require.Regexp(t, `^/\S+\.json: `, message, output)
		require.Equal(t, 1, strings.Count(strings.ReplaceAll(message, "--"+cause, ""), cause), message)
		require.NotContains(t, message, "GGUF")
	}
	for cause := range folders {
		requireCause(cause, "org/"+cause)
	}
	requireCause("Mamba", "org/Mamba:Q4_K_M")
	requireCause("Mamba", "org/Mamba:Q4_K_M", "--engine", "exl")
	requireCause("Unigram", folders["Unigram"], "--engine", "ggml")
	require.False(t, hub.wasAskedFor(".safetensors"))
}

func TestAModelGoesToTheEngineThatRunsIt(t *testing.T) {
	t.Parallel()
	oddRule := tinyTokenizer(t, "digits").with(object{"pre_tokenizer": object{"type": "ByteLevel", "add_prefix_space": true}})
	hub := serveHub(t, map[string]string{
		"both": tinyRepository(t, nil, nil),
		"gelu": tinyRepository(t, onlyOnEXL, nil),
		"rule": tinyRepository(t, nil, map[string]any{"tokenizer.json": oddRule}),
	})
	const cause = `config.json: llama.cpp does not run llama with [^;]*\(hidden_act\); `
	refused := []struct{ keys, message string }{
		{`source = "org/gelu:Q4_K_M"`, cause + "to run it on exl as it is stored, leave out :Q4_K_M"},
		{`source = "org/gelu"` + "\n" + `engine = "ggml"`, cause + `use engine = "exl", which can run it`},
		{`source = "org/gelu:Q4_K_M"` + "\n" + `engine = "ggml"`, cause + `to run it on exl as it is stored, leave out :Q4_K_M and use engine = "exl"`},
		{`source = "org/gelu:Q4_K_M"` + "\n" + `engine = "exl"`, "Q4_K_M is a GGUF type[^;]*; to run it on exl as it is stored, leave out :Q4_K_M"},
		{`source = "org/both:Q4_K_M"` + "\n" + `engine = "exl"`, `Q4_K_M is a GGUF type[^;]*; use engine = "ggml", which can run it`},
		{`source = "org/both"` + "\n" + `draft { source = "org/gelu" }`, "the draft model: .*" + cause + `use engine = "exl", which can run both the model and its draft`},
		{`source = "org/both:Q8_0"` + "\n" + `draft { source = "org/gelu" }`, "the draft model: .*" + cause + "use a draft that runs on ggml, as the model does"},
	}
	hcl := `
		model "gelu" {
			source = "org/gelu"
			draft { source = "org/both" }
		}
		model "rule" { source = "org/rule" }
	`
	for i, c := range refused {
		hcl += fmt.Sprintf("model \"z%d\" {\n%s\n}\n", i, c.keys)
	}
	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl)
	s, body := spawn(t, hub.tacho(t, "serve", "--config", config)).stopWithTest(t).listening(t), object{"prompt": "a", "max_tokens": 1}
	for i, c := range refused {
		require.Regexp(t, c.message+"$", s.post(t, completionsRoute, body.with(object{"model": fmt.Sprint("z", i)})).last("error.message").Str)
	}
	require.False(t, hub.wasAskedFor(".safetensors"))

	for _, model := range []string{"gelu", "rule"} {
		s.ok(t, completionsRoute, body.with(object{"model": model}))
		require.Equal(t, "exl", s.get(t, "/v1/models").last(`data.#(id=="`+model+`").engine`).Str)
	}
	doctor := exitWith(t, 1, hub.tacho(t, "doctor", "--config", config))
	require.Contains(t, doctor, "gelu: exl can serve org/gelu")
	require.Regexp(t, `z6's draft: .*use a draft that runs on ggml`, doctor)
}

func TestOnlyOneCopyOfTheWeightsIsDownloaded(t *testing.T) {
	t.Parallel()
	folder := tinyRepository(t, nil, map[string]any{
		"tokenizer.model":          readFile(t, inRepository(tinyTokenizers, "tokenizer.model")),
		"chat_template.json":       object{"chat_template": "{{ messages[0].content }}!"},
		"consolidated.safetensors": "Mistral's",
	})
	copies := []string{"original/model.safetensors", "original/config.json", "metal/model.bin"}
	for _, name := range copies {
		require.NoError(t, os.MkdirAll(filepath.Join(folder, filepath.Dir(name)), 0o755))
		writeFile(t, filepath.Join(folder, name), "gpt-oss's")
	}
	hub := serveHub(t, map[string]string{"repo": folder})
	s := spawn(t, hub.tacho(t, onGGML.args("org/repo", "context=256")...)).stopWithTest(t).listening(t).healthy(t)
	require.Contains(t, s.ok(t, "/apply-template", say("Hi")).last("prompt").Str, "Hi!")
	for _, name := range append(copies, "consolidated.safetensors") {
		require.False(t, hub.wasAskedFor(name), name)
	}
}

func shards(t *testing.T, folder string) []string {
	files, err := filepath.Glob(filepath.Join(folder, "*.safetensors"))
	require.NoError(t, err)
	return files
}

// damagedEXL3 applies damage to the first shard that contains a text, and returns that shard's path.
func damagedEXL3(t *testing.T, text string, damage func(string) string) string {
	for _, shard := range shards(t, patchedFolder(t, exl3Folder(t), "config.json", nil)) {
		if content := readFile(t, shard); strings.Contains(content, text) {
			require.NoError(t, os.Remove(shard))
			return writeFile(t, shard, damage(content))
		}
	}
	require.FailNow(t, "no shard holds "+text)
	return ""
}

func TestBadEXL3(t *testing.T) {
	t.Parallel()
	const tensor = "model.layers.1.mlp.up_proj"
	cut := damagedEXL3(t, tensor, func(whole string) string { return whole[:len(whole)-1000] })
	lacking := damagedEXL3(t, tensor, func(whole string) string {
		return strings.ReplaceAll(whole, tensor, "model.layers.1.mlp.no_proj")
	})
	configured := func(changes object) string { return patchedFolder(t, exl3Folder(t), "config.json", changes) }
	quantized := func(method string) string {
		return configured(object{"quantization_config": object{"quant_method": method, "bits": 4}})
	}
	for name, c := range map[string]struct{ folder, engine, message string }{
		"a truncated shard": {filepath.Dir(cut), "exl", filepath.Base(cut) + ": .*truncated"},
		"a missing tensor":  {filepath.Dir(lacking), "exl", ".*" + tensor},
		"a wrong shape":     {configured(object{"intermediate_size": 1024}), "exl", `.*model.layers.0.mlp.\w+_proj.*shape`},
		"an unknown family": {configured(object{"architectures": []string{"AlienForCausalLM"}, "model_type": "alien"}), `""`, "config.json: .*AlienForCausalLM"},
		"EXL2":              {quantized("exl2"), `""`, "config.json: .*EXL2"},
		"GPTQ":              {quantized("gptq"), `""`, "config.json: .*GPTQ"},
		"AWQ":               {quantized("awq"), `""`, "config.json: .*AWQ"},
	} {
		t.Run(name, func(t *testing.T) {
			message := "is not available: (no engine can run .*)?" + c.folder + "/?" + c.message
			output := failure(t, "serve", c.folder)
			require.Regexp(t, message, output)
			require.Regexp(t, "failed to load: .*engine="+c.engine+" ", output)
			require.Regexp(t, message, failure(t, "serve", c.folder, "--engine", "exl"))
		})
	}
}
