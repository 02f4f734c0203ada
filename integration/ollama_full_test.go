//go:build full

package integration

import (
	"fmt"
	"image/color"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// ollamaCommand returns a function that runs the real program for the server at that address, with a home of its own.
func ollamaCommand(t *testing.T, address string) func(args ...string) *exec.Cmd {
	program, home := ollamaProgram(t), t.TempDir()
	return func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = []string{"HOME=" + home, "OLLAMA_MODELS=" + filepath.Join(home, "models"), "OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1", "OLLAMA_CONTEXT_LENGTH=256"}
		return cmd
	}
}

func TestTheOllamaCommand(t *testing.T) {
	t.Parallel()
	file := ggufFile(t)
	hub := newFakeHub(t, map[string]map[string]string{"main": {"m-Q8_0.gguf": readFile(t, file)}})
	canned, _ := cannedModel(t, cannedReply{"", "Hm.\n</think>\n\nGood day."})
	cmd := hub.tacho(t, "serve", "--config", writeConfig(t, filepath.Join(t.TempDir(), "tacho.hcl"),
		canned+cpuModelBlock("smol", file, "context = 256", `ttl = "2h"`, "defaults { max_tokens = 5 }")))
	// The pull must not stay in the shared data_dir.
	cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+newCacheHome(t, onGGML).dir)
	s := spawn(t, cmd).stopWithTest(t).listening(t)
	command := ollamaCommand(t, s.url)
	run := func(args ...string) string { return succeed(t, command(args...)) }

	require.Regexp(t, `smol:latest +[0-9a-f]{12} +14\d MB`, run("list"))
	require.Regexp(t, `(?s)architecture +llama .*parameters +134.52M .*context length +256 .*quantization +Q8_0 .*completion .*num_predict +5`, run("show", "smol"))
	require.Regexp(t, `(?s)Thinking.*Hm\..*Good day\.`, outcomeOf(t, command("run", "actor", "Hello"), "").stdout)
	require.Regexp(t, `(?s)prompt eval count: +\d+ token.*\neval count: +\d token.*eval rate`, run("run", "smol", "--verbose", "Tell a long story."))
	require.Regexp(t, `smol:latest .* MB +100% CPU +256 +2 hours from now`, run("ps"))
	run("run", "smol", "--keepalive=-1s", "Hello")
	require.Regexp(t, `smol:latest .*Forever`, run("ps"))
	run("stop", "smol")
	require.NotContains(t, run("ps"), "smol")
	require.Contains(t, exitWith(t, 1, command("stop", "other")), "couldn't find model")

	require.Contains(t, run("pull", "smol"), "success")
	require.Regexp(t, `(?s)pulling [0-9a-f]{12}.*success`, run("pull", "hf.co/org/repo:Q8_0"))
	require.Contains(t, run("list"), "hf.co/org/repo:Q8_0")
	require.Contains(t, exitWith(t, 1, command("pull", "hf.co/org/absent")), "not found")

	modelfile := writeFile(t, filepath.Join(t.TempDir(), "Modelfile"), "FROM smol\n")
	for message, args := range map[string][]string{
		"does not create": {"create", "new", "-f", modelfile}, "does not copy": {"cp", "smol", "new"}, "tacho rm": {"rm", "smol"},
		"does not upload": {"push", "example.com/org/smol"},
	} {
		require.Contains(t, exitWith(t, 1, command(args...)), message)
	}
}

func TestTheOllamaCommandNeedsAProxyForAKey(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, `key "a" { secret = "a-secret" }
		model "m" { engine = "scripted" }`)
	exitWith(t, 1, ollamaCommand(t, s.url)("list"))
	s.await(t, "denied: .*an API key is required")
	target, err := url.Parse(s.url)
	require.NoError(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Authorization", "Bearer a-secret")
	}})
	defer proxy.Close()
	require.Contains(t, succeed(t, ollamaCommand(t, proxy.URL)("list")), "m:latest")
}

// shapeOf has "PATH TYPE" for each value in a reply. A line that ends a stream counts apart from the others.
func shapeOf(a apiReply) map[string]bool {
	kind, _, _ := strings.Cut(a.header.Get("Content-Type"), ";")
	shape := map[string]bool{fmt.Sprint("status ", a.status): true, "type " + kind: true}
	var walk func(path string, v gjson.Result)
	walk = func(path string, v gjson.Result) {
		if v.Type != gjson.JSON || strings.HasSuffix(path, ".timings") {
			shape[path+" "+v.Type.String()] = true
			return
		}
		v.ForEach(func(key, item gjson.Result) bool {
			walk(path+"."+map[bool]string{true: "#", false: key.Str}[v.IsArray()], item)
			return true
		})
	}
	for _, line := range a.events {
		walk(map[string]string{"false": "part"}[line.Get("done").Raw], line)
	}
	return shape
}

func missingFrom(shape, other map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(other)), func(key string) bool { return shape[key] })
}

func TestRepliesHaveOllamasShapes(t *testing.T) {
	t.Parallel()
	s, address := serveEncoders(t), "127.0.0.1:"+freePort(t)
	command := ollamaCommand(t, address)
	peer := spawn(t, command("serve")).stopWithTest(t)
	peer.url = "http://" + address
	peer.await(t, "Listening on")
	s.ok(t, "/api/embed", object{"model": "embedder"})
	// Both servers have the same two GGUF files.
	for name, file := range map[string]string{"chat": ggufFile(t), "embedder": loadedGGUF(t, s)} {
		succeed(t, command("create", name, "-f", writeFile(t, filepath.Join(t.TempDir(), "Modelfile"), "FROM "+file+"\nPARAMETER num_thread 1\n")))
	}

	compare := func(method, route string, body any, ourOwn ...string) (theirs, ours apiReply) {
		theirs, ours = peer.do(t, method, route, body), s.do(t, method, route, body)
		// Ollama lists all of the file's keys and tensors, and the Modelfile that made the model.
		lacking := slices.DeleteFunc(missingFrom(shapeOf(ours), shapeOf(theirs)), func(key string) bool {
			return route == "/api/show" && slices.ContainsFunc([]string{".model_info.", ".tensors.", ".modelfile "}, func(prefix string) bool {
				return strings.HasPrefix(key, prefix)
			})
		})
		assert.Empty(t, lacking, "%s %v", route, body)
		assert.ElementsMatch(t, ourOwn, missingFrom(shapeOf(theirs), shapeOf(ours)), "%s %v", route, body)
		return theirs, ours
	}
	post := func(route string, body object, ourOwn ...string) (theirs, ours apiReply) {
		return compare(http.MethodPost, route, object{"model": "chat"}.with(body), ourOwn...)
	}
	requireSame := func(theirs, ours apiReply, paths ...string) {
		for _, path := range paths {
			require.NotEmpty(t, theirs.all(path), path)
			assert.Equal(t, strings.Join(theirs.strings(path), ""), strings.Join(ours.strings(path), ""), path)
		}
	}

	const timings, cached = ".timings JSON", ".prompt_eval_cached_count Number"
	chat := []object{{"role": "system", "content": "Count."}, user("1, 2, 3,")[0]}
	for _, stream := range []bool{true, false} {
		common := object{"stream": stream, "logprobs": true, "top_logprobs": 2, "options": object{"num_predict": 3, "temperature": 0, "repeat_penalty": 1}}
		theirs, ours := post(ollamaChat, common.with(object{"messages": chat}), timings, cached)
		requireSame(theirs, ours, "model", "prompt_eval_count", "eval_count", "done_reason")
		theirs, ours = post(ollamaGenerate, common.with(object{"system": "Count.", "prompt": "1, 2, 3,"}), timings, cached)
		requireSame(theirs, ours, "prompt_eval_count", "context.#", "context.5")
		theirs, ours = post(ollamaGenerate, common.with(object{"raw": true, "prompt": "1, 2, 3, 4,"}), timings, cached)
		requireSame(theirs, ours, "response", "prompt_eval_count", "eval_count")
	}
	theirs, ours := post("/api/embed", object{"model": "embedder", "input": []string{"a cat", "a dog"}, "dimensions": 64}, timings)
	requireSame(theirs, ours, "embeddings.#.#", "prompt_eval_count")
	assert.InDelta(t, 1, dotProduct(t, floatsOf(theirs.last("embeddings.1")), floatsOf(ours.last("embeddings.1"))), 1e-3)
	post("/api/embeddings", object{"model": "embedder", "prompt": "a cat"}, timings)
	post("/api/embed", object{"model": "embedder"})

	sizes := func(at string) []string {
		return []string{at + ".details.context_length Number", at + ".details.embedding_length Number"}
	}
	theirs, ours = post("/api/show", nil, append(sizes(""), ".model_info.general.basename String")...)
	requireSame(theirs, ours, "details.[format,family,families,parameter_size,quantization_level]", "capabilities",
		`model_info.[general\.architecture,general\.parameter_count,llama\.embedding_length,llama\.vocab_size]`)
	compare(http.MethodGet, "/api/tags", "", append(sizes(".models.#"), ".models.#.capabilities.# String")...)
	compare(http.MethodGet, "/api/ps", "", sizes(".models.#")...)
	theirs, ours = compare(http.MethodGet, "/api/version", "", ".server String")
	requireSame(theirs, ours, "version")

	for _, route := range []string{ollamaChat, ollamaGenerate} {
		for _, body := range []object{{}, {"keep_alive": 0}} {
			theirs, ours = post(route, body)
			requireSame(theirs, ours, "done_reason")
		}
		post(route, object{"model": "other"})
		post(route, object{"keep_alive": "5"})
	}
	post("/api/show", object{"model": "other"})
	post(ollamaGenerate, object{"prompt": "a", "raw": true, "system": "b"})
	post(ollamaGenerate, object{"prompt": "a", "suffix": "b"})
}

func TestOllamasPythonClient(t *testing.T) {
	t.Parallel()
	projector := outcomeOf(t, inFolder(inRepository(), exec.Command("go", "run", "./plugins/ggml/internal/cmd/random-projector")), "").stdout
	folder := filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "eyes.gguf"), projector))
	picture := writeFile(t, filepath.Join(folder, "square.png"), string(squareOnWhite(t, color.Black)))
	canned, _ := cannedModel(t, cannedReply{"<tool_response>\n5", "It is 5."}, cannedReply{"", "Add.\n</think>\n\n" + hermesCall("add", `{"a": 2, "b": 3}`)})
	s := serveConfig(t, canned+cpuModelBlock("embedder", pulled(t, embedderRepo))+fmt.Sprintf(`
		key "app" {
			secret = "app-secret"
			admin  = true
		}
		model "faulty" { engine = "scripted" }
		model "smol" {
			source  = %q
			context = 256
			options {
				threads   = 1
				projector = %q
			}
		}`, modelFolder(t), filepath.Join(folder, "eyes.gguf")))
	pytest(t, virtualEnv(t, "sdks", "requirements.txt"), "test_ollama.py", "OLLAMA_HOST="+s.url, "OLLAMA_API_KEY=app-secret", "TACHO_TEST_PICTURE="+picture)
}

func TestASilentOllamaStreamGetsEmptyLines(t *testing.T) {
	t.Parallel()
	hold := writeFile(t, filepath.Join(t.TempDir(), "hold"), "")
	s := serveConfig(t, fmt.Sprintf("model \"m\" {\nengine = \"scripted\"\nsource = %q\n}", filepath.Dir(hold)))
	stream := s.open(t, ollamaGenerate, object{"prompt": "a"})
	stream.skipTo(t, `"response":"","done":false`)
	require.NoError(t, os.Remove(hold))
	require.Equal(t, "a", strings.Join(stream.rest(t).strings("response"), ""))
}
