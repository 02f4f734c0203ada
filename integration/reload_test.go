package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const reloadFailed = "tacho_config_reload_failed"

func TestABadChangeLeavesTheModelAsItWas(t *testing.T) {
	t.Parallel()
	good := tinyFolder(t, "ggml")
	model := func(name, source, keys string) string {
		return fmt.Sprintf("model %q {\nsource = %q\ncontext = 256\n%s\n}\n", name, source, keys)
	}
	const budget = "memory { ram = \"2GB\" }\n"
	s := serveConfig(t, budget+model("used", good, "")+model("unused", good, ""))
	ask := func(name string) { s.ok(t, completionsRoute, object{"model": name, "prompt": "a", "max_tokens": 1}) }
	ask("used")
	engine := s.engines(t)
	adapter := writeFile(t, filepath.Join(t.TempDir(), "adapter.gguf"), "not an adapter")
	for cause, change := range map[string]string{
		"no such file":  model("used", good+"-typo", ""),
		"draft":         model("used", good, `draft { source = "./typo.gguf" }`),
		"adapter.gguf":  model("used", good, fmt.Sprintf("options { adapters = [%q] }", adapter)),
		"cuda:7":        model("used", good, `devices = ["cuda:7"]`),
		"the budget is": model("used", good, "kv_tokens = 16000000"),
	} {
		outcome := s.reload(t, budget+change+model("unused", good, ""))
		require.Contains(t, outcome, "not reloaded")
		require.Contains(t, outcome, cause)
		require.Equal(t, 1.0, s.metric(t, reloadFailed))
		ask("used")
		require.Equal(t, engine, s.engines(t), cause)
	}
	require.Contains(t, s.reload(t, budget+model("used", good, "")+model("unused", good, "")), "reloaded the config")
	require.Zero(t, s.metric(t, reloadFailed))

	require.Contains(t, s.reload(t, budget+model("used", good, `aliases = ["u"]`)+model("unused", good+"-typo", "")), "no such file")
	require.Equal(t, 1.0, s.metric(t, reloadFailed))
	ask("unused")
	ask("u")
}

func TestAChangeThatFailsToLoadIsRolledBack(t *testing.T) {
	t.Parallel()
	f, other := scriptedModels(t.TempDir()), scriptedModels(t.TempDir())
	s := serveConfig(t, "max_loaded = 1\n"+f.model(t, "m", "1 1", ""))
	s.ok(t, chatRoute, say("a"))
	abort, release := writeFile(t, filepath.Join(string(other), "m", "abort"), ""), other.hold(t, "m")
	changed := "max_loaded = 1\n" + other.model(t, "m", "2 2", "")
	s.reload(t, changed)
	waiting := s.openLater(t, chatRoute, say("served"))
	s.awaitInFlight(t, "m", 1)
	release()
	require.Equal(t, "served", waiting().rest(t).content(0))
	require.Equal(t, []float64{1, 1e6}, []float64{s.metric(t, reloadFailed), s.get(t, "/admin/models").last("data.0.ram").Num})

	require.NoError(t, syscall.Unlink(abort))
	s.reload(t, changed)
	s.ok(t, chatRoute, say("a"))
	require.Equal(t, []float64{0, 2e6}, []float64{s.metric(t, reloadFailed), s.get(t, "/admin/models").last("data.0.ram").Num})
}

func TestWhicheverConfigIsMendedServes(t *testing.T) {
	t.Parallel()
	old, changed := scriptedModels(t.TempDir()), scriptedModels(t.TempDir())
	s := serveConfig(t, old.model(t, "m", "1 1", ""))
	s.ok(t, chatRoute, say("a"))
	writeFile(t, filepath.Join(string(old), "m", "abort"), "")
	abort := writeFile(t, filepath.Join(string(changed), "m", "abort"), "")
	s.reload(t, changed.model(t, "m", "2 2", ""))
	require.Equal(t, http.StatusServiceUnavailable, s.post(t, chatRoute, say("a")).status)
	require.NoError(t, syscall.Unlink(abort))
	s.until(t, "it serves", func() bool { return s.post(t, chatRoute, say("a")).status == http.StatusOK })
	require.Equal(t, []float64{0, 2e6}, []float64{s.metric(t, reloadFailed), s.get(t, "/admin/models").last("data.0.ram").Num})
}

func TestABadChangeSparesAModelThatHasNotLoaded(t *testing.T) {
	t.Parallel()
	f, changed := scriptedModels(t.TempDir()), scriptedModels(t.TempDir())
	others := "max_loaded = 1\n" + f.model(t, "first", "", "preload = true\npinned = true")
	s := serveConfig(t, others+f.model(t, "m", "", "")).healthy(t)
	require.Contains(t, s.post(t, chatRoute, askModel("m", "a")).text, "pinned models take every place")
	others = f.model(t, "first", "", "")
	require.Contains(t, s.reload(t, others+f.model(t, "m", "", `draft { source = "./typo" }`)), "the draft model")
	require.Equal(t, 1.0, s.metric(t, reloadFailed))

	// This fault shows only in the load.
	writeFile(t, filepath.Join(string(changed), "m", "abort"), "")
	require.Contains(t, s.reload(t, others+changed.model(t, "m", "", "")), "reloaded the config")
	s.ok(t, chatRoute, askModel("m", "a"))
	require.Equal(t, 1.0, s.metric(t, reloadFailed))
}

func TestASlowChangeHoldsUpNeitherRequestsNorKeys(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 100)
	hub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(hub.Close)
	model, file := scriptedModel(t), filepath.Join(t.TempDir(), "tacho.hcl")
	cmd := tacho(t, "serve", "--config", writeConfig(t, file, model+`key "k" { secret = "old" }`))
	cmd.Env = append(cmd.Env, "HF_HUB_OFFLINE=0", "HF_ENDPOINT="+hub.URL, "HF_HOME="+t.TempDir())
	s := spawn(t, cmd).stopWithTest(t).listening(t)
	status := func(secret string) int { return s.post(t, chatRoute, say("a"), "X-Api-Key", secret).status }
	require.Equal(t, http.StatusOK, status("old"))

	writeConfig(t, file, "model \"m\" {\nengine = \"scripted\"\nsource = \"org/slow\"\n}\n"+`key "k" { secret = "new" }`)
	require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
	<-asked
	s.until(t, "the old secret is refused", func() bool { return status("old") == http.StatusUnauthorized })
	require.Equal(t, http.StatusOK, status("new"))
	require.Contains(t, s.reload(t, model+`key "k" { secret = "newer" }`), "reloaded the config")
	require.Equal(t, http.StatusOK, status("newer"))
	s.awaitCount(t, "opening:", 1)
}

func TestARequestFindsItsModelUnderTheConfigThatAdmittedIt(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	const alias, key = `aliases = ["stable"]`, "key \"k\" {\nsecret = \"s\"\nmodels = [\"stable\"]\n}"
	s := serveConfig(t, f.model(t, "blue", "", alias)+f.model(t, "green", "", "")+key)
	body, upload := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+chatRoute, body)
	require.NoError(t, err)
	// The client sends its body only once the handler, which is past the key's check, has asked for it.
	request.Header = http.Header{"X-Api-Key": {"s"}, "Expect": {"100-continue"}}
	client, status := &http.Client{Transport: &http.Transport{ExpectContinueTimeout: waitLimit, DisableKeepAlives: true}}, make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := client.Do(request); err == nil {
			status <- response.StatusCode
			_ = response.Body.Close()
		}
	}()
	_, err = io.WriteString(upload, `{"model":"stable",`)
	require.NoError(t, err)
	s.reload(t, f.model(t, "blue", "", "")+f.model(t, "green", "", alias)+key)
	_, _ = io.WriteString(upload, `"messages":[{"role":"user","content":"a"}]}`)
	require.NoError(t, upload.Close())
	require.Equal(t, http.StatusOK, <-status)
	require.Equal(t, "green", s.ok(t, chatRoute, askModel("stable", "a"), "X-Api-Key", "s").last("model").Str)
}

func TestAReloadCannotDropTheLastKeyUnasked(t *testing.T) {
	t.Parallel()
	model := scriptedModel(t)
	s := serveConfig(t, model+`key "k" { secret = "s" }`)
	require.Contains(t, s.reload(t, model), "allow_keyless")
	require.Equal(t, http.StatusUnauthorized, s.post(t, chatRoute, say("a")).status)
	require.Contains(t, s.reload(t, model+"allow_keyless = true"), "reloaded the config")
	s.ok(t, chatRoute, say("a"))
}
