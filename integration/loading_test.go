package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// sizedEngine is the scripted engine with a file "sizes", which holds the MB that it claims and those that it really uses.
type sizedEngine struct{ scripted }

func (s sizedEngine) sizes() (claimed, used int64) {
	text, _ := os.ReadFile(filepath.Join(s.folder, "sizes"))
	_, _ = fmt.Sscan(string(text), &claimed, &used)
	return claimed * 1e6, used * 1e6
}

func (s sizedEngine) Info() sdk.Info {
	info := s.scripted.Info()
	if claimed, _ := s.sizes(); claimed > 0 {
		info.RAM = sdk.Some(claimed)
	}
	return info
}

func (s sizedEngine) Stats(context.Context) (sdk.Stats, error) {
	_, used := s.sizes()
	return sdk.Stats{RAM: sdk.Some(used)}, nil
}

// scriptedModels is a folder of scripted models.
type scriptedModels string

func (f scriptedModels) model(t *testing.T, name, sizes, keys string) string {
	folder := filepath.Dir(writeFile(t, filepath.Join(string(f), name, "sizes"), sizes))
	return fmt.Sprintf("model %q {\nengine = \"scripted\"\nsource = %q\n%s\n}\n", name, folder, keys)
}

// hold blocks the model's loads, and its replies at the word WAIT.
func (f scriptedModels) hold(t *testing.T, name string) (release func()) {
	file := writeFile(t, filepath.Join(string(f), name, "hold"), "")
	return func() { require.NoError(t, os.Remove(file)) }
}

func askModel(model, text string) object { return say(text).with(object{"model": model}) }

// heldStream loads a model and opens a stream, which finish lets end.
func (f scriptedModels) heldStream(t *testing.T, s *server, name string) (finish func()) {
	s.ok(t, chatRoute, askModel(name, "a"))
	release := f.hold(t, name)
	stream := s.open(t, chatRoute, askModel(name, "z WAIT done"))
	stream.skipTo(t, `"z"`)
	return func() {
		release()
		a := stream.rest(t)
		require.Equal(t, []string{"done", "stop"}, []string{a.content(0), a.finish()})
	}
}

func (s *server) loadedModels(t *testing.T) string {
	var names []string
	for _, id := range s.get(t, "/admin/models").last(`data.#(status=="loaded")#.id`).Array() {
		names = append(names, id.Str)
	}
	return strings.Join(names, " ")
}

func (s *server) awaitLoaded(t *testing.T, names string) {
	t.Helper()
	s.until(t, "these are loaded: "+names, func() bool { return s.loadedModels(t) == names })
}

func TestModelsAreKeptByMemory(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	url, _ := mockUpstream(t, func(http.ResponseWriter, *http.Request) {})
	s := serveConfig(t, "max_loaded = 3\nmemory { ram = \"1000MB\" }\ncache { ram = \"100MB\" }\n"+
		f.model(t, "a", "200 1", "")+f.model(t, "b", "200 1", "")+f.model(t, "c", "200 1", "")+f.model(t, "greedy", "100 700", "")+
		f.model(t, "huge", "800 1", "")+f.model(t, "pin", "100 1", "pinned = true\npreload = true")+
		fmt.Sprintf("model \"far\" {\nengine = \"upstream\"\npreload = true\noptions { urls = [%q] }\n}", url)).healthy(t)
	for _, step := range [][2]string{
		{"a", "a far pin"}, {"b", "a b far pin"}, {"a", "a b far pin"}, {"c", "a c far pin"}, {"greedy", "far greedy pin"},
	} {
		s.ok(t, chatRoute, askModel(step[0], "a"))
		s.awaitLoaded(t, step[1])
	}
	refused := s.post(t, chatRoute, askModel("huge", "a"))
	require.Equal(t, http.StatusServiceUnavailable, refused.status)
	require.NotEmpty(t, refused.header.Get("Retry-After"))
	require.Contains(t, refused.text, "it needs 900 MB of RAM, and the budget is 1000 MB (memory.ram), of which pinned models hold 200 MB: pin")
	require.Equal(t, "far greedy pin", s.loadedModels(t))
	s.until(t, "the evicted have gone", func() bool { return s.metric(t, `tacho_memory_used_bytes{kind="ram"}`) == 900e6 })

	list := s.get(t, "/admin/models")
	require.JSONEq(t, `{"ram":{"budget":1000000000,"used":900000000},"vram":{"used":0}}`, list.last("memory").Raw)
	require.Equal(t, refused.last("error.message").Str, list.last(`data.#(id=="huge").error`).Str)
	for series, want := range map[string]float64{
		`tacho_model_unloads_total{model="b",reason="evicted"}`: 1, `tacho_model_loads_total{model="a",outcome="ok"}`: 1,
		`tacho_model_loads_total{model="huge",outcome="failed"}`: 1, `tacho_model_loaded{model="greedy"}`: 1, `tacho_memory_budget_bytes{kind="ram"}`: 1e9,
	} {
		require.Equal(t, want, s.metric(t, series), series)
	}
	require.Len(t, s.engines(t), 3)
}

func TestOpenKVCachesShareTheBudget(t *testing.T) {
	t.Parallel()
	// Without a limit, each would take 755 MB for its KV cache, and it takes 189 MB for one context.
	hcl := "memory { ram = \"1500MB\" }\n"
	for _, name := range []string{"a", "b"} {
		hcl += fmt.Sprintf("model %q {\nsource = %q\ndevices = [\"cpu\"]\noptions { threads = 1 }\n}\n", name, ggufFile(t))
	}
	s := serveConfig(t, hcl)
	for _, name := range []string{"a", "b"} {
		s.ok(t, "/admin/models/load", object{"model": name})
		s.await(t, "ready: model="+name+" .*context=8192 .*max_kv_tokens=")
	}
	require.Equal(t, "a b", s.loadedModels(t))
}

func TestABusyModelCannotStarveAnother(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	s := serveConfig(t, "max_loaded = 1\n"+f.model(t, "busy", "", "")+f.model(t, "other", "", ""))
	finish := f.heldStream(t, s, "busy")
	other := s.openLater(t, chatRoute, askModel("other", "second"))
	s.await(t, "draining.*model=busy")
	late := s.openLater(t, chatRoute, askModel("busy", "third"))
	s.awaitInFlight(t, "busy", 2)
	finish()
	require.Equal(t, "second", other().rest(t).content(0))
	require.Equal(t, "third", late().rest(t).content(0))
	s.await(t, `(?s)unloaded: model=busy.*opening: model=other.*unloaded: model=other.*opening: model=busy`)
}

func TestLookingDoesNotKeepAModelLoaded(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, scriptedModels(t.TempDir()).model(t, "m", "1 1", `ttl = "1s"`))
	s.post(t, "/tokenize", object{"content": "a"})
	s.post(t, "/v1/embeddings", object{"input": "a"})
	s.ok(t, chatRoute, say("a"))
	s.until(t, "it has gone", func() bool {
		for _, route := range []string{"/metrics", "/health", "/v1/models", "/props"} {
			s.get(t, route)
		}
		return s.loadedModels(t) == "" && len(s.engines(t)) == 0
	})
	s.await(t, "unloaded: model=m reason=ttl")
}

func TestAdminLoadsAndUnloads(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	hcl, m := f.model(t, "m", "5 1", "pinned = true"), object{"model": "m"}
	s := serveConfig(t, hcl)
	require.Equal(t, `["m","scripted","loaded",true,5000000,0]`, s.ok(t, "/admin/models/load", m).last("[id,engine,status,pinned,ram,requests]").Raw)
	finish := f.heldStream(t, s, "m")
	s.background(t, "/admin/models/unload", m)
	s.await(t, "draining.*model=m")
	finish()
	require.Equal(t, "unloaded", s.ok(t, "/admin/models/unload", m).last("status").Str)
	require.Empty(t, s.engines(t))
	require.Equal(t, http.StatusNotFound, s.post(t, "/admin/models/load", object{"model": "none"}).status)
	require.Equal(t, http.StatusBadRequest, s.post(t, "/admin/models/load", object{}).status)

	s.reload(t, hcl+"key \"user\" { secret = \"u\" }\nkey \"boss\" {\nsecret = \"b\"\nadmin = true\n}")
	require.Equal(t, http.StatusForbidden, s.get(t, "/admin/models", "X-Api-Key", "u").status)
	for _, route := range []string{"/admin/models/load", "/admin/models/unload"} {
		require.Equal(t, http.StatusForbidden, s.post(t, route, m, "X-Api-Key", "u").status)
		s.ok(t, route, m, "X-Api-Key", "b")
	}
}

func TestReloadDropsNoStream(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	s := serveConfig(t, f.model(t, "changed", "", "")+f.model(t, "kept", "", "")+f.model(t, "removed", "", ""))
	streams := []func(){f.heldStream(t, s, "changed"), f.heldStream(t, s, "kept"), f.heldStream(t, s, "removed")}
	hcl := f.model(t, "changed", "", "context = 50") + f.model(t, "kept", "", `aliases = ["k"]`) + f.model(t, "new", "", "preload = true")
	s.reload(t, hcl)
	s.awaitLoaded(t, "kept new") // The changed one's load is held with its stream.
	require.Equal(t, http.StatusNotFound, s.post(t, chatRoute, askModel("removed", "a")).status)
	for _, finish := range streams {
		finish()
	}
	s.await(t, "unloaded: model=changed reason=reload")
	s.await(t, "unloaded: model=removed reason=reload")
	for name, loads := range map[string]int{"changed": 2, "kept": 1} {
		s.ok(t, chatRoute, askModel(name, "a"))
		s.awaitCount(t, "opening: model="+name, loads)
	}
	s.ok(t, chatRoute, askModel("k", "a"))
	s.reload(t, "max_loaded = 1\n"+hcl)
	s.awaitLoaded(t, "kept")
}

func TestHealthFailsOnlyWhenNoModelWorks(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	writeFile(t, filepath.Join(string(f), "bad", "abort"), "")
	bad := f.model(t, "bad", "", "preload = true")
	s := serveConfig(t, bad)
	s.until(t, "it is unhealthy", func() bool { return s.get(t, "/health").last("status").Str == "error" })
	s.reload(t, bad+f.model(t, "good", "", ""))
	require.Equal(t, http.StatusOK, s.get(t, "/health").status)
}

func swapWaitsForRunning(t *testing.T, c requestCase) {
	hcl := "max_loaded = 1\n"
	for _, name := range []string{"smol", "second"} {
		hcl += fmt.Sprintf("model %q {\nsource = %q\ncontext = 256\noptions { threads = 1 }\n}\n", name, ggufFile(t))
	}
	s := serveConfig(t, hcl)
	first := s.open(t, c.Route, c.body(t))
	first.skipTo(t, "data: ")
	models, streams := []string{"smol"}, []func() *liveStream{func() *liveStream { return first }}
	for i := range 6 {
		model := []string{"second", "smol"}[i%2]
		models, streams = append(models, model), append(streams, s.openLater(t, c.Route, c.body(t).with(object{"model": model, "max_tokens": 8})))
	}
	s.until(t, "all have ended", func() bool {
		require.LessOrEqual(t, len(s.get(t, "/v1/models").last(`data.#(status=="loaded")#`).Array()), 1)
		return strings.Count(s.log(), "request: ") == len(streams)
	})
	for i, stream := range streams {
		a := stream().rest(t)
		require.NotEmpty(t, a.finish())
		require.Contains(t, a.text, "data: [DONE]")
		require.Empty(t, a.all("error"))
		require.Equal(t, models[i], a.last("model").Str)
	}
}
