package integration

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func linkTo(t *testing.T, target string, path ...string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(path...)), 0o700))
	require.NoError(t, os.Symlink(target, filepath.Join(path...)))
}

// stateOf lists a tree with its sizes and times.
func stateOf(t *testing.T, root string) (lines []string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if err == nil {
			lines = append(lines, fmt.Sprint(path, info.Size(), info.Mode(), info.ModTime()))
		}
		return err
	}))
	return lines
}

func (s *server) modelNames(t *testing.T) string {
	var names []string
	for _, id := range s.get(t, "/admin/models").last("data.#.id").Array() {
		names = append(names, id.Str)
	}
	return strings.Join(names, " ")
}

func (s *server) entry(t *testing.T, route, name string, headers ...string) gjson.Result {
	return s.get(t, route, headers...).last(fmt.Sprintf("data.#(id==%q)", name))
}

func oneToken(model string) object {
	return object{"model": model, "messages": user("Hi"), "max_tokens": 1}
}

func TestAFolderOfSeveralIsServedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	dir, weights := t.TempDir(), ggufFile(t)
	linkTo(t, weights, dir, "publisher/smol-GGUF/smol-Q8_0.gguf")
	linkTo(t, modelFolder(t), dir, "checkpoint")
	linkTo(t, weights, dir, "hub/models--org--smol-GGUF/snapshots/abc/smol-Q8_0.gguf")
	writeFile(t, filepath.Join(dir, "hub/models--org--smol-GGUF/refs/main"), "abc")
	linkTo(t, weights, dir, "ollama/blobs/sha256-1")
	writeFile(t, filepath.Join(dir, "ollama/blobs/sha256-2"), `{"num_ctx":512,"num_predict":2}`)
	writeFile(t, filepath.Join(dir, "ollama/manifests/registry.ollama.ai/library/smol/latest"), `{"layers":[
		{"mediaType":"application/vnd.ollama.image.model","digest":"sha256:1"},{"mediaType":"application/vnd.ollama.image.params","digest":"sha256:2"}]}`)
	before := stateOf(t, dir)
	cmd := tacho(t, "serve", dir, "--set", "context=256")
	cmd.Env = append(cmd.Env, "HF_HUB_CACHE="+filepath.Join(dir, "hub"))
	s := spawn(t, cmd).stopWithTest(t).listening(t).healthy(t)

	require.Equal(t, "checkpoint org/smol-GGUF:Q8_0 publisher/smol-GGUF:Q8_0 smol:latest", s.modelNames(t))
	assert.NotContains(t, s.get(t, "/metrics").text, "model=", "a model that was never used has no series")
	assert.Equal(t, "[256,256,256,512]", s.get(t, "/v1/models").last("data.#.context_length").Raw)
	s.ok(t, chatRoute, oneToken("org/smol-GGUF:Q8_0"))
	assert.Equal(t, "org/smol-GGUF:Q8_0", s.ok(t, chatRoute, oneToken("ORG/smol-gguf:q8_0")).last("model").Str)
	assert.Equal(t, 2, s.ok(t, chatRoute, object{"model": "smol", "messages": user("Hi"), "ignore_eos": true}).count(t, "usage.completion_tokens"))
	assert.Equal(t, 1.0, s.metric(t, `tacho_model_loaded{model="smol:latest"}`))
	assert.Equal(t, http.StatusConflict, s.post(t, "/admin/reload", object{}).status)
	s.stop()
	assert.Equal(t, before, stateOf(t, dir))
}

func TestAFolderOfOneModelAnswersToAnyName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	linkTo(t, ggufFile(t), dir, "smol-Q8_0.gguf")
	writeFile(t, filepath.Join(dir, "smol.imatrix.gguf"), "")
	spawn(t, tacho(t, "serve", dir, "--set", "context=256")).stopWithTest(t).listening(t).ok(t, chatRoute, oneToken("any"))
}

func TestABrokenFileIsListedUntilItIsWhole(t *testing.T) {
	t.Parallel()
	dir, whole := t.TempDir(), readFile(t, ggufFile(t))
	path := writeFile(t, filepath.Join(dir, "copy.gguf"), whole[:len(whole)/8])
	s := serveConfig(t, fmt.Sprintf(`models_dir = [%q]
model_defaults { context = 256 }
key "boss" {
  secret = "boss"
  admin  = true
}
key "team" { secret = "team" }`, dir)).healthy(t)
	boss, team := []string{"Authorization", "Bearer boss"}, []string{"Authorization", "Bearer team"}
	for _, route := range []string{"/admin/models", "/v1/models"} {
		assert.Contains(t, s.entry(t, route, "copy", boss...).Get("error").Str, path+": truncated")
	}
	assert.Equal(t, `model "copy" is not available: its engine could not load it`, s.entry(t, "/v1/models", "copy", team...).Get("error").Str)
	assert.Equal(t, http.StatusServiceUnavailable, s.post(t, chatRoute, oneToken("copy"), team...).status)

	writeFile(t, path, whole)
	s.until(t, "it is mended", func() bool { return s.entry(t, "/v1/models", "copy", team...).Get("abilities.chat").Bool() })
	s.ok(t, chatRoute, oneToken("copy"), team...)
	assert.False(t, s.entry(t, "/admin/models", "copy", boss...).Get("error").Exists())

	require.NoError(t, os.Rename(writeFile(t, path+".new", "no model at all"), path))
	s.until(t, "it is described anew", func() bool {
		return strings.Contains(s.entry(t, "/v1/models", "copy", boss...).Get("error").Str, "not a GGUF file")
	})
	s.await(t, "unloaded: model=copy")
	assert.Contains(t, s.get(t, "/metrics", boss...).text, "tacho_config_reload_failed 0")
}

func TestFilesComeAndGo(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "mount")
	hcl := fmt.Sprintf("models_dir = [%q]\nmodel_defaults { engine = \"scripted\" }\n", dir)
	s := serveConfig(t, hcl).healthy(t)
	assert.Empty(t, s.modelNames(t))
	add := func(name string) {
		writeFile(t, filepath.Join(dir, name, "model.safetensors"), "")
		writeFile(t, filepath.Join(dir, name, "config.json"), "{}")
	}
	add("first")
	s.await(t, "found models: count=1 models=first")
	finish := scriptedModels(dir).heldStream(t, s, "first")
	add("second")
	s.until(t, "a request finds it", func() bool { return s.post(t, chatRoute, askModel("second", "a")).status == http.StatusOK })
	assert.Equal(t, "first second", s.loadedModels(t))

	require.NoError(t, os.Remove(filepath.Join(dir, "first", "config.json")))
	s.await(t, "models have gone: count=1 models=first")
	assert.Equal(t, http.StatusNotFound, s.post(t, chatRoute, askModel("first", "a")).status)
	finish()
	s.await(t, "unloaded: model=first")
	s.awaitCount(t, "cannot be read", 1)
	s.awaitCount(t, "loading: model=second", 1)
	assert.Contains(t, succeed(t, tacho(t, "check", "--config", writeConfig(t, filepath.Join(t.TempDir(), "t.hcl"), hcl))), "models found: 1\n")
}

func TestARescanLeavesAReloadsCheckAlone(t *testing.T) {
	t.Parallel()
	asked, answer := make(chan struct{}, 100), make(chan struct{})
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		select {
		case <-answer:
		case <-r.Context().Done():
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	t.Cleanup(hub.Close)
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "tacho.hcl")
	folders := fmt.Sprintf("models_dir = [%q]\n", dir)
	cmd := tacho(t, "serve", "--config", writeConfig(t, file, folders+scriptedModel(t)))
	cmd.Env = append(cmd.Env, "HF_HUB_OFFLINE=0", "HF_ENDPOINT="+hub.URL, "HF_HOME="+t.TempDir())
	s := spawn(t, cmd).stopWithTest(t).listening(t)
	s.ok(t, chatRoute, askModel("m", "a"))
	writeConfig(t, file, folders+"model \"m\" {\nengine = \"scripted\"\nsource = \"org/slow\"\n}\n")
	require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
	<-asked
	writeFile(t, filepath.Join(dir, "new.gguf"), "")
	s.await(t, "found models")
	s.ok(t, chatRoute, askModel("m", "a"))
	close(answer)
	assert.NotContains(t, s.await(t, `not reloaded for these models(.*\n)`), "canceled")
	writeFile(t, filepath.Join(dir, "newer.gguf"), "")
	s.awaitCount(t, "found models", 2)
	assert.Equal(t, 1.0, s.metric(t, reloadFailed))
	s.awaitCount(t, "checking the changed model", 1)
	s.awaitCount(t, "opening:", 1)
}

func TestABrokenFileFailsNoReload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "broken.gguf"), "no model at all")
	hcl := func(context int) string {
		return fmt.Sprintf("models_dir = [%q]\nmodel_defaults { context = %d }\n", dir, context)
	}
	s := serveConfig(t, hcl(256))
	writeConfig(t, s.cmd.Args[len(s.cmd.Args)-1], hcl(512))
	s.ok(t, "/admin/reload", object{})
	entry := s.entry(t, "/v1/models", "broken")
	assert.EqualValues(t, 512, entry.Get("context_length").Int())
	assert.Contains(t, entry.Get("error").Str, "not a GGUF file")
	assert.Zero(t, s.metric(t, reloadFailed))
}

func TestTheAdminRouteReloads(t *testing.T) {
	t.Parallel()
	models := scriptedModels(t.TempDir())
	const keys = "key \"team\" { secret = \"team\" }\nkey \"boss\" {\nsecret = \"boss\"\nadmin = true\n}\n"
	s := serveConfig(t, keys+models.model(t, "a", "", ""))
	reload := func(key, hcl string) apiReply {
		writeConfig(t, s.cmd.Args[len(s.cmd.Args)-1], keys+hcl)
		return s.post(t, "/admin/reload", object{}, "Authorization", "Bearer "+key)
	}
	has := func(name string) bool { return s.entry(t, "/v1/models", name, "Authorization", "Bearer boss").Exists() }
	both := models.model(t, "a", "", "") + models.model(t, "b", "", "")
	assert.Equal(t, http.StatusForbidden, reload("team", both).status)
	assert.False(t, has("b"))
	assert.Equal(t, "reloaded", reload("boss", both).last("status").Str)
	assert.True(t, has("b"))

	refused := reload("boss", models.model(t, "a", "", "contxt = 1"))
	assert.Equal(t, http.StatusBadRequest, refused.status)
	assert.Regexp(t, `old one stays in force: .*tacho.hcl:\d+: .*contxt`, refused.last("error.message").Str)
	assert.True(t, has("b"))

	refused = reload("boss", `model "a" { source = "./nowhere.gguf" }`)
	assert.Equal(t, http.StatusBadRequest, refused.status)
	assert.Regexp(t, `stay as they were: model "a": .*nowhere.gguf`, refused.last("error.message").Str)
	assert.False(t, has("b"))
}
