package integration

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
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

// mockHub serves a folder as the branch 4bpw of org/repo.
type mockHub struct {
	url   string
	mu    sync.Mutex
	asked []string
}

func serveHub(t *testing.T, folder string) *mockHub {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	var tree []object
	for _, entry := range entries {
		content := readFile(t, filepath.Join(folder, entry.Name()))
		id := sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))
		tree = append(tree, object{"type": "file", "path": entry.Name(), "size": len(content), "oid": fmt.Sprintf("%x", id)})
	}
	hub, commit := &mockHub{}, strings.Repeat("c", 40)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hub.mu.Lock()
		hub.asked = append(hub.asked, r.URL.Path)
		hub.mu.Unlock()
		switch name := path.Base(r.URL.Path); r.URL.Path {
		case "/api/models/org/repo/revision/4bpw":
			_ = json.NewEncoder(w).Encode(object{"sha": commit})
		case "/api/models/org/repo/tree/" + commit:
			_ = json.NewEncoder(w).Encode(tree)
		case "/org/repo/resolve/" + commit + "/" + name:
			http.ServeFile(w, r, filepath.Join(folder, name))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	hub.url = server.URL
	return hub
}

func (h *mockHub) wasAskedFor(text string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.asked, func(path string) bool { return strings.Contains(path, text) })
}

func TestEXL3FromTheHub(t *testing.T) {
	t.Parallel()
	hub, home := serveHub(t, exl3Folder(t)), t.TempDir()
	start := func(args ...string) *server {
		cmd := tacho(t, args...)
		cmd.Env = append(cmd.Env, "HF_HUB_OFFLINE=0", "HF_ENDPOINT="+hub.url, "HF_HOME="+home, "HF_HUB_CACHE="+home, "HF_TOKEN=", "HF_TOKEN_PATH=")
		return spawn(t, cmd).own(t)
	}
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

func shards(t *testing.T, folder string) []string {
	files, err := filepath.Glob(filepath.Join(folder, "*.safetensors"))
	require.NoError(t, err)
	return files
}

// damagedEXL3 has the first shard that holds a text passed through damage, and returns that shard's path.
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
