package config

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

var schemas = map[string]sdk.Schema{
	"ggml": {
		{Name: "threads", Type: sdk.TypeInt, Min: sdk.Some(1.0), Doc: "CPU threads to use."},
		{Name: "runtime", Type: sdk.TypePath, Choices: []string{"prebuilt", "debian"}},
		{Name: "flash_attention", Type: sdk.TypeBool},
	},
	"exl":      {{Name: "threads", Type: sdk.TypeInt}, {Name: "pages", Type: sdk.TypeInt}},
	"mine":     {{Name: "mode", Type: sdk.TypeString}},
	"upstream": {{Name: "urls", List: true}, {Name: "command", List: true}, {Name: "model"}, {Name: "api_key"}},
}

var params = sdk.Schema{{Name: "typical_p", Type: sdk.TypeFloat, Max: sdk.Some(1.0)}, {Name: "banned_strings", List: true}}

// faked completes o with a home folder and stand-ins for the rest of the server.
func faked(o Options) Options {
	o.Environ = append([]string{"HOME=/home/ann"}, o.Environ...)
	o.Inspect = func(Model, map[string]Engine) error { return nil }
	o.Describe = func(name string, _ map[string]Engine) (sdk.Plugin, error) {
		if name == upstreamEngine {
			return sdk.Plugin{Options: schemas[name], AnyParams: true}, nil
		} else if schema, ok := schemas[name]; ok {
			return sdk.Plugin{Options: schema, Params: params}, nil
		}
		return sdk.Plugin{}, fmt.Errorf("engine %q was not found", name)
	}
	o.ChooseEngine = func(source, _ string, _ map[string]Engine) string {
		return map[string]string{"here/exl3": "exl", "here/plain": "ggml"}[source]
	}
	o.CheckTemplate = func(path string) error {
		if filepath.Base(path) == "broken.jinja" {
			return errors.New("line 1:\nunclosed tag")
		}
		return nil
	}
	o.CheckSource = func(source, _ string) error {
		if strings.Contains(source, "://") {
			return errors.New("a source cannot be a URL")
		}
		return nil
	}
	return o
}

func load(t *testing.T, o Options) *Config {
	t.Helper()
	c, err := Load(faked(o))
	require.NoError(t, err)
	return c
}

// write makes a config file in a new folder, whose name is not ASCII.
func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mes modèles", "tacho.hcl")
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const oneModel = `model "a" { source = "org/a" }` + "\n"

// TestMistakes compares each testdata/errors/NAME.hcl with NAME.txt.
func TestMistakes(t *testing.T) {
	t.Chdir("testdata/errors")
	dir, err := os.Getwd()
	require.NoError(t, err)
	files, _ := filepath.Glob("*.hcl")
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			_, err := Load(faked(Options{File: file}))
			require.Error(t, err)
			got, golden := strings.ReplaceAll(err.Error(), dir, "DIR")+"\n", strings.TrimSuffix(file, ".hcl")+".txt"
			require.NotContains(t, got, "hush", "the cases' secrets all hold this word")
			if *update {
				require.NoError(t, os.WriteFile(golden, []byte(got), 0o600))
			}
			want, err := os.ReadFile(golden)
			require.NoError(t, err)
			require.Equal(t, string(want), got)
		})
	}
}

func TestMistakesOutsideTheFile(t *testing.T) {
	file := write(t, `model "a.b" { source = "org/a" }`+"\n"+`model "a-b" { source = "org/b" }`)
	set := func(assignment string) Options { return Options{Source: "org/a", Set: []string{assignment}} }
	variable := func(entry string) Options { return Options{File: file, Environ: []string{entry}} }
	for want, o := range map[string]Options{
		`command line: there is no model to serve`:                          {},
		`command line: --engine and --name go with a SOURCE`:                {File: file, Name: "a"},
		`command line: data_dir has no default`:                             {Source: "org/a", Environ: []string{"HOME="}},
		`nowhere.hcl: cannot read the config file: no such file`:            {File: "nowhere.hcl"},
		`cannot read the config file: is a directory`:                       {File: t.TempDir()},
		`cannot read the config file: it is larger than 4 MiB`:              {File: write(t, strings.Repeat("GGUF", maxTextSize))},
		`cannot read the config file: line 1 is not UTF-8`:                  {File: write(t, "a\x00\n\x00b\x00\n\x00")},
		`SOURCE: a source cannot be a URL`:                                  {Source: "https://example.com/a"},
		`SOURCE: the upstream engine takes no source`:                       {Source: "org/a", Engine: "upstream"},
		`--set draft.source: the upstream engine does not draft`:            {Engine: "upstream", Set: []string{"draft.source=org/a"}},
		`TACHO_DATA_DIR: data_dir holds a line break`:                       variable("TACHO_DATA_DIR=/srv/tacho\r"),
		`--set data_dir: data_dir begins with ~, and only ~/ is expanded`:   set("data_dir=~bob/tacho"),
		`--set data_dir: data_dir begins with $, and only ~/ is expanded`:   set("data_dir=$HOME/tacho"),
		`--config: it cannot go with a SOURCE`:                              {File: file, Source: "org/a"},
		`--name: the name must be printable`:                                {Source: "org/a", Name: " "},
		`--engine: engine "vllm" was not found`:                             {Source: "org/a", Engine: "vllm"},
		`--listen: cannot listen on "8080"`:                                 {File: file, Listen: "8080"},
		`--listen: cannot listen on "localhost:65536"`:                      {File: file, Listen: "localhost:65536"},
		`--listen: anyone who can reach [::]:80`:                            {Source: "org/a", Listen: "[::]:80"},
		`--set context: unknown key. With a config file`:                    {File: file, Set: []string{"context=1"}},
		`--set context: a value is missing`:                                 set("context"),
		`--set context: context must be an integer`:                         set("context=big"),
		`--set contxt: unknown key. Did you mean "context"?`:                set("contxt=1"),
		`--set top_k: unknown key. Did you mean "defaults.top_k"?`:          set("top_k=1"),
		`--set defaults.temperature: temperature must be a number`:          set("defaults.temperature=NaN"),
		`--set devices: devices must be a list`:                             set(`devices=["cpu"`),
		`--set options: name one key`:                                       set("options=1"),
		`--set options.threads: threads must be an integer`:                 set("options.threads=1.5"),
		`--set options.thread: engine "ggml" has no option "thread"`:        set("options.thread=1"),
		`TACHO_REPORT__CACHE: cache must be true or false`:                  variable("TACHO_REPORT__CACHE=maybe"),
		`TACHO_KEY__A__SHA256: sha256 must be 64 hex digits`:                variable("TACHO_KEY__A__SHA256=abc"),
		`TACHO_MODEL__A_B__CONTEXT: it could mean model.a.b.context or mod`: variable("TACHO_MODEL__A_B__CONTEXT=1"),
	} {
		_, err := Load(faked(o))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "\n", "one mistake is one line")
	}
}

func TestEveryKey(t *testing.T) {
	digest := fmt.Sprintf("%X", sha256.Sum256([]byte("three")))
	file := write(t, `
listen        = "0.0.0.0:9000"
data_dir      = "~/data"
default_model = "mini"
log_level     = "debug"
allow_keyless = true
allowed_hosts = ["LLM.example.com"]
log_format    = "json"
max_loaded    = 2
report { cache = false }
cors { origins = ["HTTPS://Chat.example.com:443/", "http://localhost:443", "app://obsidian.md", "*"] }
memory { ram = "20GB" }
history {
  retention    = "7d"
  max_requests = 5
}
responses {
  store     = false
  retention = 0
  max_size  = "1MB"
}
key "one" {
  secret = env("ONE")
  admin  = true
}
key "two" { secret = file("two.key") }
key "three" {
  sha256 = "`+digest+`"
  models = ["mini", "b"]
}
model "Org/Qwen2.5:Q4" {
  source        = "./a.gguf"
  aliases       = ["mini"]
  context       = env("CONTEXT")
  parallel      = 128
  kv_tokens     = 512
  devices       = ["cuda:0", "cuda:1"]
  chat_template = "chat.jinja"
  preload       = true
  pinned        = true
  defaults {
    temperature       = 0
    top_k             = 40
    top_p             = 1
    min_p             = 0.05
    repeat_penalty    = 1.1
    presence_penalty  = -2
    frequency_penalty = 2
    max_tokens        = 16.0
  }
  options {
    threads         = 2
    runtime         = "lib"
    flash_attention = false
  }
}
model "b" {
  source  = "org/b"
  engine  = "mine"
  context = null
  ttl     = "10m"
}
engine "mine" {
  command = ["bin/mine", "./as-written"]
  sha256  = "`+digest+`"
  env     = { "A.b" = "1" }
}
engine "bare" { command = ["python3"] }
`)
	dir := filepath.Dir(file)
	require.NoError(t, os.WriteFile(dir+"/two.key", []byte("\ufefftwo\r\n"), 0o600))
	c := load(t, Options{File: file, Environ: []string{"ONE=one", "CONTEXT=512"}})

	const qwen = "Org/Qwen2.5:Q4"
	require.Equal(t, &Config{
		Listen: "0.0.0.0:9000", DataDir: "/home/ann/data", DefaultModel: qwen, LogLevel: "debug",
		AllowKeyless: true, AllowedHosts: []string{"llm.example.com"}, Dir: dir, SecretVariables: []string{"ONE"},
		LogFormat: "json", MaxLoaded: 2, Memory: Memory{RAM: new(Bytes(20e9))},
		CORS:    CORS{[]string{"https://chat.example.com", "http://localhost:443", "app://obsidian.md", "*"}},
		History: History{7 * 24 * time.Hour, 5, false}, Responses: Responses{MaxSize: 1e6},
		Identity: Identity{`file "` + file + `"`, []string{
			"history.retention", "history.max_requests", "responses.store", "responses.retention", "responses.max_size",
		}},
		Keys: map[string]Key{
			"one":   {Secret: "one", Admin: true},
			"two":   {Secret: "two"},
			"three": {SHA256: digest, Models: []string{qwen, "b"}},
		},
		Models: map[string]Model{
			qwen: {
				Source: "./a.gguf", Aliases: []string{"mini"},
				Context: 512, Parallel: 128, KVTokens: 512, Devices: []string{"cuda:0", "cuda:1"},
				ChatTemplate: dir + "/chat.jinja", Preload: true, Pinned: true,
				Defaults: Defaults{
					Temperature: new(0.0), TopK: new(40), TopP: new(1.0), MinP: new(0.05), RepeatPenalty: new(1.1),
					PresencePenalty: new(-2.0), FrequencyPenalty: new(2.0), MaxTokens: new(16),
				},
				Options: sdk.Values{"threads": 2.0, "runtime": dir + "/lib", "flash_attention": false},
			},
			"b": {Engine: "mine", Source: "org/b", TTL: 10 * time.Minute},
		},
		Engines: map[string]Engine{
			"mine": {Command: []string{dir + "/bin/mine", "./as-written"}, SHA256: digest, Env: map[string]string{"A.b": "1"}},
			"bare": {Command: []string{"python3"}},
		},
	}, c)
	for name, k := range c.Keys {
		require.Equal(t, sha256.Sum256([]byte(name)), k.Digest())
	}
	require.Equal(t, sdk.Sampling{
		Temperature: sdk.Some(0.0), TopK: sdk.Some(40), TopP: sdk.Some(1.0), MinP: sdk.Some(0.05),
		RepeatPenalty: sdk.Some(1.1), PresencePenalty: sdk.Some(-2.0), FrequencyPenalty: sdk.Some(2.0),
	}, c.Models[qwen].Defaults.Sampling())
	require.Zero(t, c.Models["b"].Defaults.Sampling())
}

func TestDefaults(t *testing.T) {
	file, data := write(t, oneModel), "/home/ann/.local/share/tacho"
	if runtime.GOOS == "darwin" {
		data = "/home/ann/Library/Application Support/tacho"
	}
	require.Equal(t, &Config{
		Listen: "127.0.0.1:8080", DataDir: data, DefaultModel: "a", LogLevel: "info", LogFormat: "text", Report: Report{Cache: true},
		History: History{720 * time.Hour, 1e6, false}, Responses: Responses{true, 720 * time.Hour, 1e9},
		Models: map[string]Model{"a": {Source: "org/a"}}, Dir: filepath.Dir(file), Identity: Identity{Name: `file "` + file + `"`},
	}, load(t, Options{File: file}))
	require.Equal(t, "/xdg/tacho", load(t, Options{File: file, Environ: []string{"XDG_DATA_HOME=/xdg"}}).DataDir)
}

func TestLaterLayersWin(t *testing.T) {
	o := Options{File: write(t, oneModel+`listen = "localhost:1"`), Environ: []string{"TACHO_LISTEN="}}
	require.Equal(t, "localhost:1", load(t, o).Listen)
	o.Environ = []string{"TACHO_LISTEN=[::1]:2"}
	require.Equal(t, "[::1]:2", load(t, o).Listen)
	o.Set = []string{"listen=127.0.0.2:3"}
	require.Equal(t, "127.0.0.2:3", load(t, o).Listen)
	o.Listen, o.Set = ":0", append(o.Set, "allow_keyless=true")
	require.Equal(t, ":0", load(t, o).Listen)
}

func TestVariables(t *testing.T) {
	work := t.TempDir()
	t.Chdir(work)
	file := write(t, `
key "Team-A" { secret = "old" }
engine "mine" { command = ["mine"] }
model "org/Qwen2.5" {
  source = "org/a"
  options { flash_attention = true }
}`)
	c := load(t, Options{File: file, Environ: []string{
		"TACHO_DATA_DIR=data",
		"TACHO_KEY__TEAM_A__SECRET=new",
		"TACHO_KEY__EXTRA__SECRET=123",
		`TACHO_ENGINE__MINE__ENV={"A": "1"}`,
		`TACHO_ENGINE__MINE__COMMAND=["./mine", "a,b"]`,
		"TACHO_MODEL__ORG_QWEN2_5__SOURCE=a.gguf",
		"TACHO_MODEL__ORG_QWEN2_5__DEVICES=cuda:0, cuda:1",
		"TACHO_MODEL__ORG_QWEN2_5__OPTIONS__RUNTIME=lib",
		// These name no key.
		"TACHO_MODEL__ORG_QWEN2_5__OPTIONS__COLOUR=red",
		"TACHO_MODEL__OTHER__CONTEXT=1",
		"TACHO_MODEL=x",
		"TACHO_DIR=x",
		"TACHO_GGML_RUNTIME=x",
	}})
	require.Equal(t, work+"/data", c.DataDir)
	require.Equal(t, filepath.Dir(file), c.Dir)
	require.Equal(t, map[string]Key{"Team-A": {Secret: "new"}, "extra": {Secret: "123"}}, c.Keys)
	require.Equal(t, Engine{Command: []string{work + "/mine", "a,b"}, Env: map[string]string{"A": "1"}}, c.Engines["mine"])
	require.Equal(t, map[string]Model{"org/Qwen2.5": {
		Source: work + "/a.gguf", Devices: []string{"cuda:0", "cuda:1"},
		Options: sdk.Values{"flash_attention": true, "runtime": work + "/lib"},
	}}, c.Models)
}

func TestServeSource(t *testing.T) {
	c := load(t, Options{Source: "org/a", Name: "v1.5", Set: []string{
		"context=512", "defaults.temperature=0.6", "devices=cpu", "options.threads=2", "options.runtime=debian",
		"report.cache=false",
	}})
	require.False(t, c.Report.Cache)
	require.Equal(t, map[string]Model{"v1.5": {
		Source: "org/a", Preload: true, Context: 512, Devices: []string{"cpu"},
		Defaults: Defaults{Temperature: new(0.6)}, Options: sdk.Values{"threads": 2.0, "runtime": "debian"},
	}}, c.Models)

	c = load(t, Options{Source: "org/a", Engine: "mine", Set: []string{"options.mode=1"}})
	require.Equal(t, sdk.Values{"mode": "1"}, c.Models["org/a"].Options, "the field's type decides, not the text")
}

func TestServeSourceNamesTheModel(t *testing.T) {
	work := filepath.Join(t.TempDir(), "work")
	require.NoError(t, os.MkdirAll(work+"/models/small", 0o700))
	t.Chdir(work)
	for source, name := range map[string]string{
		"org/Repo-1.7B:Q4_0":    "org/Repo-1.7B:Q4_0",
		"missing/qwen.5.GGUF":   "qwen.5",
		"org/repo:Q8_0/m.gguf":  "org/repo:Q8_0/m.gguf",
		"hf.co/org/repo:latest": "org/repo",
		"models/small":          "small",
		"~/models/big/":         "big",
		".":                     "work",
	} {
		c := load(t, Options{Source: source})
		require.Equal(t, map[string]Model{name: {Source: source, Preload: true, AnyName: true}}, c.Models)
		require.Equal(t, work, c.Dir)
	}
}

func TestEnginesAreAskedOnceAndOnlyIfSound(t *testing.T) {
	text := oneModel + `
model "b" { source = "org/b" }
engine "unused" { command = ["unused"] }
engine "mine" { command = ["/mine"] }
engine "typo" {
  command = ["/typo"]
  sha265  = "abc"
}`
	for _, engine := range []string{"mine", "typo"} {
		text += fmt.Sprintf("\nmodel %q {\nsource = \"org/a\"\nengine = %[1]q\n}", engine)
	}
	o := faked(Options{File: write(t, text)})
	asked := map[string][]Engine{}
	o.Describe = func(name string, blocks map[string]Engine) (sdk.Plugin, error) {
		asked[name] = append(asked[name], blocks[name])
		return sdk.Plugin{}, nil
	}
	_, err := Load(o)
	require.ErrorContains(t, err, "sha265")
	require.Equal(t, map[string][]Engine{"ggml": {{}}, "mine": {{Command: []string{"/mine"}}}}, asked)
}

func TestOptionsWithNoEngineNamed(t *testing.T) {
	for _, c := range []struct{ source, options, mistake string }{
		{"here/exl3", "pages=8", ""},
		{"here/exl3", "runtime=debian", `engine "exl" has no option "runtime"`},
		{"here/plain", "pages=8", `engine "ggml" has no option "pages"`},
		{"away/model", "pages=8", ""},
		{"away/model", "runtime=debian", ""},
		{"away/model", "pages=few", "pages must be an integer"},
		{"away/model", "pages=8 runtime=debian", `engine "ggml" has no option "pages"`},
	} {
		o := Options{Source: c.source}
		for option := range strings.FieldsSeq(c.options) {
			o.Set = append(o.Set, "options."+option)
		}
		if c.mistake == "" {
			require.Empty(t, load(t, o).Models[c.source].Engine, "the load chooses")
			continue
		}
		_, err := Load(faked(o))
		require.ErrorContains(t, err, c.mistake)
	}
}

func TestExamplesLoad(t *testing.T) {
	files, _ := filepath.Glob("../../configs/*.hcl")
	require.NotEmpty(t, files)
	for _, file := range files {
		require.NotEmpty(t, load(t, Options{File: file, Environ: []string{"TEAM_KEY=a", "CI_KEY=b", "OPS_KEY=c"}}).Models, file)
	}
}

func TestParserNamesAreThoseOfPackageParse(t *testing.T) {
	require.Equal(t, parse.ToolFormats, toolParsers)
	require.Equal(t, parse.ReasoningFormats, reasoningParsers)
}

func TestSizes(t *testing.T) {
	for written, want := range map[string]int64{`"4GB"`: 4e9, `"1.5 gib"`: 3 << 29, `"512M"`: 512e6, `0`: 0, `"0"`: 0} {
		c := load(t, Options{File: write(t, "model \"a\" { source = \"org/a\" }\ncache { ram = "+written+" }")})
		require.Equal(t, sdk.Cache{RAM: sdk.Some(want), Dir: filepath.Join(c.DataDir, "cache")}, c.CacheSpec(), written)
	}
	c := load(t, Options{Source: "org/a", Set: []string{"cache.disk=10GB"}})
	require.Equal(t, sdk.Cache{Disk: 10e9, Dir: filepath.Join(c.DataDir, "cache")}, c.CacheSpec())
	for _, written := range []string{"4", "-1GB", "1,5GB", "lots", "4 GBs", "99EB", ""} {
		_, err := Load(faked(Options{Source: "org/a", Set: []string{"cache.disk=" + written}}))
		require.ErrorContains(t, err, "disk must be a size with a unit", written)
	}
}

func TestTimes(t *testing.T) {
	for written, want := range map[string]time.Duration{`"10m"`: 10 * time.Minute, `"1.5s"`: 1500 * time.Millisecond, `"1d 2h"`: 26 * time.Hour, `0`: 0} {
		require.Equal(t, want, load(t, Options{File: write(t, "model \"a\" {\nsource = \"org/a\"\nttl = "+written+"\n}")}).Models["a"].TTL, written)
	}
	for _, written := range []string{"600", "-1s", "1,5h", "soon", "99999999999d", ""} {
		_, err := Load(faked(Options{Source: "org/a", Set: []string{"ttl=" + written}}))
		require.ErrorContains(t, err, "ttl must be a time with a unit", written)
	}
}
