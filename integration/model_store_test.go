package integration

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	ollama "github.com/ollama/ollama/api"
	"github.com/stretchr/testify/require"
)

// disk is a machine with a data_dir and a Hugging Face cache of its own, and mocks of the hub and of Ollama's registry.
type disk struct {
	*fakeHub
	registry     *fakeRegistry
	data, config string
}

func newDisk(t *testing.T, files map[string]string, hcl string) *disk {
	d := &disk{fakeHub: newFakeHub(t, map[string]map[string]string{"main": files}), registry: newFakeRegistry(t), data: t.TempDir()}
	// The runtime is shared, and the conversions are not.
	engine := filepath.Join(d.data, "plugins", "ggml")
	require.NoError(t, os.MkdirAll(engine, 0o700))
	runtimes, _ := filepath.Glob(inRepository(".cache", "data", "plugins", "ggml", "llama.cpp*"))
	for _, runtime := range append(runtimes, inRepository(".cache", "data", "plugins", "ggml", "bandwidth")) {
		if _, err := os.Stat(runtime); err == nil {
			require.NoError(t, os.Symlink(runtime, filepath.Join(engine, filepath.Base(runtime))))
		}
	}
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "models"), 0o700))
	d.config = writeConfig(t, filepath.Join(dir, "tacho.hcl"), hcl+`
		models_dir = ["models"]
		model_defaults {
			context = 256
			options { threads = 1 }
		}`)
	return d
}

func (d *disk) tacho(t *testing.T, args ...string) *exec.Cmd {
	cmd := d.fakeHub.tacho(t, args...)
	cmd.Env = append(append(cmd.Env, d.registry.variables()...), "TACHO_DATA_DIR="+d.data, "TACHO_CONFIG="+d.config)
	return inFolder(filepath.Dir(d.config), cmd)
}

func (d *disk) serve(t *testing.T) *server {
	return spawn(t, d.tacho(t, "serve")).stopWithTest(t).listening(t)
}
func (d *disk) stopWithTest(path ...string) string {
	return filepath.Join(filepath.Dir(d.config), filepath.Join(path...))
}
func (d *disk) list(t *testing.T) string { return succeed(t, d.tacho(t, "list")) }

func (d *disk) rm(t *testing.T, code int, names ...string) string {
	t.Helper()
	return exitWith(t, code, d.tacho(t, append([]string{"rm"}, names...)...))
}

// filesIn has the content of each file below a folder.
func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = digestOf(readFile(t, filepath.Join(dir, path)))
		}
		return nil
	})
	return files
}

func randomGGUF(t *testing.T) string {
	output, err := buildRandomModel()
	require.NoError(t, err, "%s", output)
	return succeed(t, exec.Command(filepath.Join(scratch, "random-model"), "gemma4-dense"))
}

func (s *server) completes(t *testing.T, model string) {
	t.Helper()
	a := s.ok(t, completionsRoute, object{"model": model, "prompt": []int{5, 6, 7}, "max_tokens": 2, "ignore_eos": true})
	require.Equal(t, 2, a.count(t, "usage.completion_tokens"))
}

func (s *server) pull(ctx context.Context, t *testing.T, name string) (steps []ollama.ProgressResponse, _ error) {
	err := ollamaClient(t, s).Pull(ctx, &ollama.PullRequest{Model: name}, func(step ollama.ProgressResponse) error {
		steps = append(steps, step)
		return nil
	})
	return steps, err
}

func (s *server) pulls(t *testing.T, name string) []ollama.ProgressResponse {
	t.Helper()
	steps, err := s.pull(t.Context(), t, name)
	require.NoError(t, err)
	require.Equal(t, "success", steps[len(steps)-1].Status)
	return steps
}

func TestPulledModelsAreServedListedAndRemoved(t *testing.T) {
	t.Parallel()
	model := randomGGUF(t)
	d := newDisk(t, map[string]string{"m-Q8_0.gguf": model}, "")
	d.registry.push("library/tiny/manifests/latest", "model", model, "params", `{"num_ctx": 128}`)
	d.registry.push("someone/tiny/manifests/1b", "model", model, "system", "Be brief.")
	// Names are not paths, even where those exist.
	writeFile(t, d.stopWithTest("org", "repo", "m-Q8_0.gguf"), "not a model")
	writeFile(t, d.stopWithTest("hf.co", "org", "repo", "m-Q8_0.gguf"), "not a model")

	s, names := d.serve(t), []string{"tiny", "someone/tiny:1b", "hf.co/org/repo:Q8_0", "org/repo"}
	whole := ollama.ProgressResponse{Status: "pulling " + digestOf(model)[7:19], Digest: digestOf(model), Total: int64(len(model)), Completed: int64(len(model))}
	for i, name := range names {
		if steps := s.pulls(t, name); i%2 == 0 {
			require.Contains(t, steps, whole, name)
		} else {
			require.NotContains(t, steps, whole, "the weights are here already")
		}
		s.completes(t, name)
	}
	s.await(t, `ready: model=tiny .*context=128`)
	s.stop()

	before := d.registry.requests.Load()
	s = d.serve(t)
	require.ElementsMatch(t, names, s.fetch(t, "/v1/models").Get("data.#.id").Value())
	s.completes(t, "tiny:latest")
	s.completes(t, "org/repo")
	require.Equal(t, before, d.registry.requests.Load())
	list := d.list(t)
	require.Regexp(t, `(?m)^tiny +pulled +\S+ [kM]B +\S+ [kM]B +registry.ollama.ai/library/tiny:latest$`, list)
	require.Regexp(t, `(?m)^hf.co/org/repo:Q8_0 +pulled +\S+ [kM]B +\S+ [kM]B +hf://org/repo:Q8_0$`, list)

	said := d.rm(t, 0, "tiny:latest", "org/repo")
	require.Regexp(t, `kept tiny sha256-.*: someone/tiny:1b uses it`, said)
	require.Contains(t, said, "the model hf.co/org/repo:Q8_0 uses it")
	s.await(t, `models have gone.*tiny`)
	s.completes(t, "someone/tiny:1b")
	s.completes(t, "hf.co/org/repo:Q8_0")

	require.Regexp(t, `removed org/repo m-Q8_0.gguf \(\S+ [kM]B\)`, d.rm(t, 0, "someone/tiny:1b", "hf.co/org/repo:Q8_0"))
	require.Empty(t, filesIn(t, filepath.Join(d.data, "pulled", "blobs")))
	require.NoDirExists(t, filepath.Join(d.home, "hub", "models--org--repo"))
	require.Equal(t, 1, strings.Count(d.list(t), "\n"))
}

func TestTwoSpellingsOfANameShareAManifest(t *testing.T) {
	t.Parallel()
	d := newDisk(t, nil, "")
	s, blobs := d.serve(t), filepath.Join(d.data, "pulled", "blobs")
	d.registry.push("library/tiny/manifests/latest", "model", "old")
	s.pulls(t, "tiny")
	d.registry.push("library/tiny/manifests/latest", "model", "new")
	s.pulls(t, "library/tiny")
	d.rm(t, 0, "library/tiny")
	require.FileExists(t, filepath.Join(blobs, "sha256-"+digestOf("new")[7:]))
	d.rm(t, 0, "tiny")
	require.Empty(t, filesIn(t, blobs))
}

func TestPullsThatFail(t *testing.T) {
	t.Parallel()
	model := randomGGUF(t)
	d := newDisk(t, nil, "")
	d.registry.push("library/tiny/manifests/latest", "model", model)
	d.registry.push("library/cloud/manifests/latest")
	d.registry.content.Store("/v2/library/bad/manifests/latest", `{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:../../x"}]}`)
	s := d.serve(t)
	fails := func(name, message string) {
		t.Helper()
		_, err := s.pull(t.Context(), t, name)
		require.ErrorContains(t, err, message, name)
	}
	for _, name := range []string{"../tiny", "./models/m.gguf", d.config, "~/m", "tiny:../x", "a/../b", "hf.co/org/repo:../m.gguf", "tiny\x1b[2J"} {
		fails(name, "is not a model's name")
	}
	fails("registry.test/library/tiny", "not from registry.test")
	require.Zero(t, d.registry.requests.Load())
	fails("missing", "missing:latest: Ollama's registry has no such model")
	fails("nobody/missing", "As for Hugging Face")
	fails("cloud", "has 0 GGUF models")
	fails("bad", "malformed digest")

	d.registry.onBlob.Store(new(func(w http.ResponseWriter, _ *http.Request, data string) bool {
		fmt.Fprint(w, "x"+data[1:])
		return true
	}))
	fails("tiny", "does not match its checksum")
	require.Empty(t, filesIn(t, filepath.Join(d.data, "pulled", "blobs")))

	// The client leaves in mid-download.
	d.registry.onBlob.Store(new(func(w http.ResponseWriter, r *http.Request, data string) bool {
		fmt.Fprint(w, data[:5000])
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return true
	}))
	leave := s.background(t, "/api/pull", object{"model": "tiny"})
	s.until(t, "a part is here", func() bool { return strings.Contains(d.list(t), "5.0 kB") })
	require.Regexp(t, `tiny +pulled .*\(incomplete\)`, d.list(t))
	require.Contains(t, d.rm(t, 1, "tiny"), "it is being pulled")
	leave()
	ranges := make(chan string, 10)
	d.registry.onBlob.Store(new(func(_ http.ResponseWriter, r *http.Request, _ string) bool {
		ranges <- r.Header.Get("Range")
		return false
	}))
	s.pulls(t, "tiny")
	require.Equal(t, "bytes=5000-", <-ranges)
	s.completes(t, "tiny")

	alone := d.tacho(t, "serve", writeFile(t, d.stopWithTest("m.gguf"), model), "--name", "mine", "--set", "context=256")
	s = spawn(t, alone).stopWithTest(t).listening(t)
	fails("tiny", "serves one SOURCE")
}

func TestRmLeavesTheUsersOwnFiles(t *testing.T) {
	t.Parallel()
	model := randomGGUF(t)
	d := newDisk(t, nil, `
		model "gone" { source = "./gone.gguf" }
		model "later" { source = "org/repo" }`)
	writeFile(t, d.stopWithTest("models", "own\x1b[2J.gguf"), model)
	writeFile(t, d.stopWithTest("models", "half-00001-of-00002.gguf"), model)
	writeFile(t, d.stopWithTest("models", "store", "blobs", "sha256-"+digestOf(model)[7:]), model)
	writeFile(t, d.stopWithTest("models", "store", "manifests", "registry.ollama.ai", "library", "theirs", "latest"),
		`{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "`+digestOf(model)+`"}]}`)
	writeFile(t, d.stopWithTest("models", "cut.gguf"), model[:len(model)/2])
	writeFile(t, d.stopWithTest("models", "pointer.gguf"), "version https://git-lfs.github.com/spec/v1\n")
	before := filesIn(t, d.stopWithTest("models"))

	list := d.list(t)
	for _, row := range []string{
		`gone +block +- +- +./gone.gguf \(error: .*no such file`, `later +block +- +- +org/repo \(not downloaded\)`,
		`own_\[2J +found +\S+ [kM]B +- +/.*/own\\x1b\[2J.gguf$`, `half +found .*\(error: .*00002`, `theirs:latest +found +\S+ [kM]B +- `,
		`cut +found .*\(error: truncated`, `pointer +found .*\(error: a git-lfs pointer`,
	} {
		require.Regexp(t, "(?m)^"+row, list)
	}
	said := d.rm(t, 1, "theirs", "own_[2J", "./models", "nothing", "later")
	require.Equal(t, 3, strings.Count(said, "Tacho removes only what it downloaded or converted"), said)
	require.Equal(t, 2, strings.Count(said, "nothing of that name"), said)
	require.NotContains(t, list+said, "\x1b")
	require.Equal(t, before, filesIn(t, d.stopWithTest("models")))
}

func TestPs(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, fmt.Sprintf(`
		key "admin" {
			secret = "admin-secret"
			admin = true
		}
		model "brief" {
			source = %q
			context = 256
			ttl = "1h"
		}
		model "kept" {
			engine = "scripted"
			pinned = true
		}
		model "idle" { engine = "scripted" }`, writeFile(t, filepath.Join(t.TempDir(), "m.gguf"), randomGGUF(t))))
	for _, name := range []string{"brief", "kept"} {
		s.ok(t, "/admin/models/load", object{"model": name}, "Authorization", "Bearer admin-secret")
	}
	require.Contains(t, failure(t, "ps", "--url", s.url), "TACHO_API_KEY")
	o := outcomeOf(t, tacho(t, "ps"), "", "TACHO_LISTEN="+strings.TrimPrefix(s.url, "http://"), "TACHO_API_KEY=admin-secret")
	require.Regexp(t, `^NAME +STATE +ENGINE +RAM +VRAM +REQUESTS +UNLOADS\n`+
		`brief +loaded +ggml +\S+ [kM]B +- +0 +in (5\dm\d+s|1h0m0s)\nkept +loaded +scripted .* never \(pinned\)\n$`, o.stdout, o.stderr)
	s.stop()
	require.Contains(t, failure(t, "ps", "--url", s.url), "no server answers")
}

func TestAPullUpdatesOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	model := randomGGUF(t)
	d := newDisk(t, map[string]string{"m-Q8_0.gguf": model}, `
		key "boss" {
			secret = "boss"
			admin = true
		}
		key "app" { secret = "app" }
		model "tiny" { aliases = ["chat"] }`)
	own := writeFile(t, d.stopWithTest("models", "own.gguf"), model)
	s := d.serve(t)
	pull := func(key, name string) apiReply {
		return s.post(t, "/api/pull", object{"model": name, "stream": false}, "Authorization", "Bearer "+key)
	}
	note := func(key, name string) string {
		t.Helper()
		a := pull(key, name)
		require.Equal(t, "success", a.last("status").Str, a.text)
		return a.last("note").Str
	}
	context := func() int64 {
		return s.entry(t, "/v1/models", "tiny", "Authorization", "Bearer app").Get("context_length").Int()
	}
	d.registry.push("library/tiny/manifests/latest", "model", model, "params", `{"num_ctx": 128}`)
	require.Equal(t, http.StatusForbidden, pull("app", "tiny").status, "a block without a source is not served yet")
	require.Empty(t, note("boss", "tiny"))
	d.registry.push("library/tiny/manifests/latest", "model", model, "params", `{"num_ctx": 64}`)
	require.Contains(t, note("app", "tiny"), "only an admin's")
	require.EqualValues(t, 128, context())
	require.Empty(t, note("boss", "chat"))
	require.EqualValues(t, 64, context())
	require.Contains(t, note("boss", "own"), "a folder")

	// The hub's main moves on, while the earlier commit is loaded.
	loads := func(n int) {
		s.ok(t, "/admin/models/load", object{"model": "org/repo"}, "Authorization", "Bearer boss")
		s.awaitCount(t, "ready: model=org/repo ", n)
	}
	for range 2 {
		require.Empty(t, note("boss", "org/repo"))
		loads(1)
	}
	s.stop()
	later := newFakeHub(t, map[string]map[string]string{"next": {"m-Q8_0.gguf": model + " "}})
	target, _ := url.Parse(later.url)
	moved := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Path = strings.Replace(r.In.URL.Path, "/revision/main", "/revision/next", 1)
		r.SetURL(target)
	}})
	t.Cleanup(moved.Close)
	d.url = moved.URL
	s = d.serve(t)
	loads(1)
	require.Empty(t, note("boss", "org/repo"))
	loads(2)
	require.FileExists(t, filepath.Join(d.home, "hub", "models--org--repo", "blobs", digestOf(model + " ")[7:]))
	s.stop()

	offline := d.tacho(t, "serve")
	offline.Env = append(offline.Env, "HF_HUB_OFFLINE=1")
	s = spawn(t, offline).stopWithTest(t).listening(t)
	require.Contains(t, note("boss", "tiny"), "cannot be reached")
	require.Contains(t, note("boss", "org/repo"), "cannot be reached")
	require.Equal(t, http.StatusServiceUnavailable, pull("boss", "new").status)

	s = spawn(t, tacho(t, "serve", own, "--set", "context=256")).stopWithTest(t).listening(t)
	require.Contains(t, s.pulls(t, "own:latest")[0].Status, "nothing was downloaded")
	_, err := s.pull(t.Context(), t, "llama3.2")
	require.ErrorContains(t, err, "--name")
}
