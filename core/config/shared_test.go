package config

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func entriesByID(c *Config) map[string]Entry {
	entries := map[string]Entry{}
	for _, e := range c.Entries() {
		entries[e.ID] = e
	}
	return entries
}

func TestPresetsLieOverTheModelsDefaults(t *testing.T) {
	c := load(t, Options{Environ: []string{"TACHO_MODEL__A__PRESET__PLAIN__TYPICAL_P=0.5"}, File: write(t, `
default_model = "mini"
model_defaults {
  defaults {
    top_k     = 20
    typical_p = 0.9
  }
}
model "a" {
  source  = "org/a"
  aliases = ["big"]
  defaults {
    system               = "Be brief."
    stop                 = ["###"]
    lora                 = [{ name = "sql" }, { id = 1, scale = 0.5 }]
    logit_bias           = { "7" = false }
    chat_template_kwargs = { enable_thinking = true, style = "dry" }
  }
  preset "fast" {
    aliases          = ["mini"]
    reasoning_effort = "none"
    top_k            = 0
    banned_strings   = ["delve"]
  }
  preset "plain" {
    system = ""
    stop   = []
    lora   = []
  }
}
key "k" {
  secret = "k"
  models = ["mini", "big", "a:plain"]
}`)})
	require.Equal(t, "a:fast", c.DefaultModel)
	require.Equal(t, []string{"a:fast", "a", "a:plain"}, c.Keys["k"].Models)
	require.Equal(t, map[string]string{"a": "a", "big": "a", "a:fast": "a:fast", "mini": "a:fast", "a:plain": "a:plain"}, c.targets())
	entries := entriesByID(c)
	require.Equal(t, Defaults{
		TopK: new(0), System: new("Be brief."), Stop: []string{"###"}, ReasoningEffort: "none",
		Adapters: []Adapter{{"sql", 0, 1}, {"", 1, 0.5}}, LogitBias: map[string]float64{"7": math.Inf(-1)},
		ChatTemplateKwargs: map[string]any{"style": "dry"}, Params: sdk.Values{"typical_p": 0.9, "banned_strings": []any{"delve"}},
	}, entries["mini"].Defaults)
	plain := entries["a:plain"].Defaults
	require.Equal(t, []any{"", 0, 0, 20, 0.5}, []any{*plain.System, len(plain.Stop), len(plain.Adapters), *plain.TopK, plain.Params["typical_p"]})
}

func TestModelDefaults(t *testing.T) {
	c := load(t, Options{Set: []string{"model_defaults.options.pages=3"}, File: write(t, `
model_defaults {
  ttl     = "10m"
  context = 512
  draft { ngram = false }
  options { threads = 2 }
}
model "plain" { source = "org/a" }
model "own" {
  source  = "org/a"
  ttl     = 0
  context = 64
  options { threads = 1 }
}
model "pinned" {
  engine = "upstream"
  pinned = true
}`)})
	plain, own, pinned := c.Models["plain"], c.Models["own"], c.Models["pinned"]
	require.Equal(t, []any{10 * time.Minute, 512, false}, []any{plain.TTL, plain.Context, *plain.Draft.NGram})
	require.Equal(t, []any{time.Duration(0), 64, time.Duration(0)}, []any{own.TTL, own.Context, pinned.TTL})
	require.Equal(t, sdk.Values{"threads": 2.0}, plain.OptionsFor(schemas["ggml"]))
	require.Equal(t, sdk.Values{"threads": 1.0, "pages": 3.0}, own.OptionsFor(schemas["exl"]))
	require.Empty(t, pinned.OptionsFor(schemas["upstream"]))
}

func TestAnUpstreamTakesOnlyWhatFitsIt(t *testing.T) {
	const shared = `
model "remote" { engine = "upstream" }
model "local" {
  engine = "ggml"
  source = "org/a"
}
model_defaults {
  ttl     = "1m"
  context = 512
  defaults {
    temperature = 0.5
    typical_p   = 0.9
  }
`
	c := load(t, Options{File: write(t, shared+"draft { ngram = false }\n}")})
	remote, local, entries := c.Models["remote"], c.Models["local"], entriesByID(c)
	require.Equal(t, []any{time.Minute, 0, Draft{}, Defaults{Temperature: new(0.5)}}, []any{remote.TTL, remote.Context, remote.Draft, entries["remote"].Defaults})
	require.Equal(t, []any{512, false, sdk.Values{"typical_p": 0.9}}, []any{local.Context, *local.Draft.NGram, entries["local"].Defaults.Params})

	c = load(t, Options{File: write(t, shared+"engine = \"upstream\"\n}")})
	require.Equal(t, []any{512, sdk.Values{"typical_p": 0.9}}, []any{c.Models["remote"].Context, entriesByID(c)["remote"].Defaults.Params})
}

func TestSharedDraftsAreNotRequired(t *testing.T) {
	c := load(t, Options{File: write(t, `
models_dir = []
model_defaults {
  draft {
    ngram = true
    mtp   = true
  }
}
model "a" {
  source = "org/a"
  draft { mtp = true }
}`)}).With(map[string]Model{"b": {Source: "/b"}})
	require.Equal(t, []Draft{{MTP: new(true)}, {}}, []Draft{c.Models["a"].Draft, c.Models["b"].Draft})
}

func TestDefaultsThatWouldMislead(t *testing.T) {
	for block, want := range map[string]string{
		`lora = [{ name = "sql" }]`:    "adapters belong to one model",
		`logit_bias = { "7" = false }`: "another token in each model",
		`reasoning_effort = "Off"`:     `write "none"`,
		`skew = 1`:                     `unknown key "skew"`,
	} {
		_, err := Load(faked(Options{File: write(t, oneModel+"\nmodel \"r\" { engine = \"upstream\" }\nmodel_defaults {\ndefaults { "+block+" }\n}")}))
		require.ErrorContains(t, err, want)
	}
}

func TestTheNearerWayToThinkDecides(t *testing.T) {
	off, on := Defaults{ReasoningEffort: "none"}, Defaults{ChatTemplateKwargs: map[string]any{"enable_thinking": true}}
	require.Equal(t, on, on.over(off))
	require.Equal(t, []sdk.Opt[bool]{sdk.Some(true), sdk.Some(false), {}}, []sdk.Opt[bool]{on.Thinks(), off.over(on).Thinks(), Defaults{}.Thinks()})
}

func TestAnEmptyModelsDirLeavesThePulledModels(t *testing.T) {
	const names = `
model "tiny" { context = 64 }
key "k" {
  secret = "k"
  models = ["other"]
}`
	_, err := Load(faked(Options{File: write(t, names)}))
	require.ErrorContains(t, err, ifPulled)
	c := load(t, Options{File: write(t, "models_dir = []"+names)}).With(map[string]Model{"tiny:latest": {Source: "/a"}, "other:latest": {Source: "/b"}})
	require.Equal(t, []any{"/a", 64, []string{"other:latest"}}, []any{c.Models["tiny"].Source, c.Models["tiny"].Context, c.Keys["k"].Models})
	require.Empty(t, load(t, Options{File: write(t, "models_dir = []")}).Models)
}

func TestBlocksOverrideFoundModels(t *testing.T) {
	file := write(t, `
models_dir    = ["models", "~/more"]
default_model = "coder"
model_defaults {
  ttl     = "1m"
  context = 512
  defaults {
    temperature = 0.1
    top_k       = 1
  }
}
model "tuned" {
  context = 64
  defaults { temperature = 0.3 }
}
model "shared" { pinned = true }
model "renamed" {
  source  = "./models/file.gguf"
  aliases = ["taken"]
}
model "hub" { source = "org/repo:q8_0" }
model "gone" {}
key "k" {
  secret = "k"
  models = ["coder", "later"]
}`)
	dir := filepath.Join(filepath.Dir(file), "models")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.WriteFile(dir+"/file.gguf", nil, 0o600))
	loaded := load(t, Options{File: file})
	require.Equal(t, []string{dir, "/home/ann/more"}, loaded.ModelsDir)

	manifest, broken := Model{Source: "/blob", Context: 2048, Defaults: Defaults{Temperature: new(0.2), TopP: new(0.5)}}, errors.New("broken")
	c := loaded.With(map[string]Model{
		"coder:latest": manifest, "tuned:latest": manifest, "shared": manifest, "bare": {Source: "/bare", Unchecked: broken},
		"file": {Source: dir + "/file.gguf"}, "taken": {Source: "/other"}, "org/repo:Q8_0": {Source: "/snapshot"},
	})
	contexts, temperatures := map[string]int{}, map[string]float64{}
	for _, e := range c.Entries() {
		contexts[e.ID], temperatures[e.ID] = c.Models[e.Model].Context, *e.Defaults.Temperature
		require.Equal(t, 1, *e.Defaults.TopK)
	}
	require.Equal(t, map[string]int{
		"coder:latest": 2048, "tuned": 64, "shared": 2048, "bare": 512, "renamed": 512, "taken": 512, "hub": 512, "gone": 512,
	}, contexts)
	require.Equal(t, []float64{0.2, 0.3, 0.1}, []float64{temperatures["coder:latest"], temperatures["tuned"], temperatures["bare"]})
	require.Equal(t, []any{"/blob", time.Minute, broken}, []any{c.Models["tuned"].Source, c.Models["bare"].TTL, c.Models["bare"].Unchecked})
	require.ErrorContains(t, c.Models["gone"].Unchecked, "no model of that name")
	require.Equal(t, []any{"coder:latest", []string{"coder:latest", "later"}, []string{"later"}}, []any{c.DefaultModel, c.Keys["k"].Models, c.Missing()})
	require.Equal(t, load(t, Options{File: file}), loaded, "With leaves its receiver as it was")
}

func TestAFolderTakesTheKeysOfModelDefaults(t *testing.T) {
	c := load(t, Options{ModelsDir: "/models", Engine: "exl", Set: []string{"context=512", "options.pages=2", "defaults.typical_p=0.5"}})
	require.Equal(t, []string{"/models"}, c.ModelsDir)
	c = c.With(map[string]Model{"a": {Source: "/models/a"}})
	m := c.Models["a"]
	require.Equal(t, []any{"exl", 512, sdk.Values{"pages": 2.0}}, []any{m.Engine, m.Context, m.Options})
	require.Equal(t, sdk.Values{"typical_p": 0.5}, c.Entries()[0].Defaults.Params)

	_, err := Load(faked(Options{ModelsDir: "/models", Name: "a"}))
	require.ErrorContains(t, err, "--name: the folder holds several models")
}

func TestVariablesNameTheModels(t *testing.T) {
	from := func(o Options, environ ...string) Options {
		o.Environ = environ
		return o.FromVariables(environ)
	}
	file := write(t, oneModel)
	require.Equal(t, "a", load(t, from(Options{}, "TACHO_CONFIG="+file, "TACHO_SOURCE=")).DefaultModel)
	require.Equal(t, "org/c", load(t, from(Options{Source: "org/c"}, "TACHO_CONFIG="+file)).DefaultModel)
	require.Equal(t, "a", load(t, from(Options{File: file}, "TACHO_SOURCE=org/b")).DefaultModel)
	require.Equal(t, []string{"/a", "/b"}, load(t, from(Options{}, "TACHO_MODELS_DIR=/a,/b")).ModelsDir)

	require.Equal(t, time.Minute, load(t, from(Options{Set: []string{"ttl=1m"}}, "TACHO_MODELS_DIR=/a")).ModelDefaults.TTL)

	c := load(t, from(Options{}, "TACHO_SOURCE=org/b", "TACHO_MODELS_DIR=/a", "TACHO_MODEL_DEFAULTS__CONTEXT=64"))
	require.Equal(t, 64, c.Models["org/b"].Context)
	require.Empty(t, c.ModelsDir)

	_, err := Load(faked(from(Options{}, "TACHO_CONFIG="+file, "TACHO_SOURCE=org/b")))
	require.ErrorContains(t, err, "TACHO_SOURCE: it cannot go with TACHO_CONFIG")
}
