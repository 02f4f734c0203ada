package config

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"path/filepath"
	"time"

	"github.com/tacho/tacho/sdk"
)

// Config is a checked configuration.
type Config struct {
	Listen string `koanf:"listen" default:"127.0.0.1:8080" example:"\"127.0.0.1:8080\""`
	// DataDir is absolute. It may not exist yet.
	DataDir string `koanf:"data_dir" path:"true" example:"\"/var/lib/tacho\""`
	// OneModel is the result of [Options.OneModel]. Such a server serves no found or pulled model.
	OneModel bool `koanf:"-"`
	// ModelsDir lists absolute folders, whose models are served without a block. It is nil unless it is set. See [Config.With].
	ModelsDir []string `koanf:"models_dir" path:"true" example:"[\"~/models\"]"`
	// DefaultModel is an [Entry.Target]. It is empty if there may be several models.
	DefaultModel string `koanf:"default_model" example:"\"coder\""`
	LogLevel     string `koanf:"log_level" default:"info" choices:"trace,debug,info,warn,error"`
	LogFormat    string `koanf:"log_format" default:"text" choices:"text,json"`
	// MaxLoaded is 0 for no limit.
	MaxLoaded int `koanf:"max_loaded" min:"0" example:"2"`
	// AllowKeyless permits listening beyond loopback with no key.
	AllowKeyless bool `koanf:"allow_keyless"`
	// AllowedHosts are the Host names, in lower case and without a port, that a keyless server accepts
	// besides localhost and IP addresses.
	AllowedHosts []string          `koanf:"allowed_hosts" example:"[\"llm.example.com\"]"`
	TLS          TLS               `koanf:"tls"`
	CORS         CORS              `koanf:"cors"`
	Memory       Memory            `koanf:"memory"`
	History      History           `koanf:"history"`
	Responses    Responses         `koanf:"responses"`
	Report       Report            `koanf:"report"`
	Cache        Cache             `koanf:"cache"`
	Keys         map[string]Key    `koanf:"key"`
	Models       map[string]Model  `koanf:"model"`
	Engines      map[string]Engine `koanf:"engine"`
	// ModelDefaults has already been applied to Models, except for its Defaults, which [Config.Entries] applies.
	ModelDefaults Model `koanf:"model_defaults" shared:"true"`
	// Dir is where relative sources start: the config file's folder, or the working directory.
	Dir      string   `koanf:"-"`
	Identity Identity `koanf:"-"`
	// SecretVariables names the variables that hold the secrets of Keys.
	SecretVariables []string `koanf:"-"`
}

// TLS names PEM files: both, or neither.
type TLS struct {
	Cert string `koanf:"cert" path:"true" example:"\"fullchain.pem\""`
	Key  string `koanf:"key" path:"true" example:"\"privkey.pem\""`
	// Certificate is what they hold, or nil for plain HTTP.
	Certificate *tls.Certificate `koanf:"-"`
}

// CORS opens the server to web pages.
type CORS struct {
	// Origins are written as a browser sends them, or are "*".
	Origins []string `koanf:"origins" example:"[\"https://chat.example.com\"]"`
}

// Memory holds the budgets for loaded models. A nil budget means the machine's memory.
type Memory struct {
	RAM  *Bytes `koanf:"ram" example:"\"20GB\""`
	VRAM *Bytes `koanf:"vram" example:"\"22GB\""`
}

// History bounds the records of requests. 0 is no limit.
type History struct {
	Retention   time.Duration `koanf:"retention" default:"720h" example:"\"30d\""`
	MaxRequests int           `koanf:"max_requests" default:"1000000" min:"0" example:"1000000"`
	// Adopt makes this server the owner of the records and Responses from schema 1 of the history, which name no
	// server.
	Adopt bool `koanf:"adopt"`
}

// Responses governs the stored Responses, which hold what users wrote. 0 is no limit.
type Responses struct {
	Store     bool          `koanf:"store" default:"true"`
	Retention time.Duration `koanf:"retention" default:"720h" example:"\"30d\""`
	MaxSize   Bytes         `koanf:"max_size" default:"1000000000" example:"\"1GB\""`
}

// Report chooses what replies say about their cost.
type Report struct {
	// Cache shows how much of each prompt was reused.
	Cache bool `koanf:"cache" default:"true"`
}

// Cache sizes the RAM and disk caches for prefixes that have left a model's KV cache.
type Cache struct {
	// RAM is for each loaded model. Nil leaves the choice to its engine.
	RAM  *Bytes `koanf:"ram" example:"\"4GB\""`
	Disk Bytes  `koanf:"disk" example:"\"10GB\""`
}

// Bytes is a size, which is written with a unit.
type Bytes int64

// CacheSpec returns the cache's settings as an engine gets them.
func (c *Config) CacheSpec() sdk.Cache {
	return sdk.Cache{RAM: opt((*int64)(c.Cache.RAM)), Disk: int64(c.Cache.Disk), Dir: filepath.Join(c.DataDir, "cache")}
}

// Key is an API key. Exactly one of Secret and SHA256 is set.
type Key struct {
	Secret string `koanf:"secret" example:"env(\"TEAM_KEY\")"`
	SHA256 string `koanf:"sha256"`
	// Models holds values of [Entry.Target]. Empty means all.
	Models []string `koanf:"models" example:"[\"coder\"]"`
	Admin  bool     `koanf:"admin"`
	// Priority is empty for normal.
	Priority string `koanf:"priority" choices:"low,normal,high"`
	// MaxRunning and TokensPerMinute are 0 for no limit.
	MaxRunning      int `koanf:"max_running" min:"0" example:"4"`
	TokensPerMinute int `koanf:"tokens_per_minute" min:"0" example:"20000"`
}

// HighestPriority returns the priority of the key's requests. A request may only lower it.
func (k Key) HighestPriority() sdk.Priority {
	return map[string]sdk.Priority{"low": sdk.PriorityLow, "high": sdk.PriorityHigh}[k.Priority]
}

// Digest returns the SHA-256 of the key's secret.
func (k Key) Digest() [32]byte {
	if k.SHA256 == "" {
		return sha256.Sum256([]byte(k.Secret))
	}
	var digest [32]byte
	raw, _ := hex.DecodeString(k.SHA256) // Load has checked it.
	copy(digest[:], raw)
	return digest
}

// DefaultEngines are tried in this order for a model that names no engine.
var DefaultEngines = []string{"ggml", "exl"}

const upstreamEngine = "upstream"

// OwnEngines come with Tacho.
var OwnEngines = append([]string{upstreamEngine}, DefaultEngines...)

// Model is a model to serve. A zero number leaves the choice to the engine.
type Model struct {
	// Engine is empty for the first of [DefaultEngines] that can run the source.
	Engine string `koanf:"engine" example:"\"ggml\""`
	// Source is as written. If it is a relative path, it starts at [Config.Dir].
	// It is empty for an engine that needs none.
	Source   string   `koanf:"source" own:"true" example:"\"HuggingFaceTB/SmolLM2-360M-Instruct\""`
	Aliases  []string `koanf:"aliases" own:"true" example:"[\"gpt-4o-mini\"]"`
	Context  int      `koanf:"context" min:"1" example:"8192"`
	Parallel int      `koanf:"parallel" min:"1" max:"128"`
	KVTokens int      `koanf:"kv_tokens" min:"1" example:"32768"`
	// Devices is "cpu" alone, or names such as "cuda:0".
	Devices []string `koanf:"devices" example:"[\"cuda:0\"]"`
	// ChatTemplate is an absolute path, or empty for the model's own template.
	ChatTemplate string `koanf:"chat_template" path:"true" example:"\"chat.jinja\""`
	// ToolParser and ReasoningParser are empty to go by the template.
	ToolParser      string `koanf:"tool_parser" example:"\"hermes\""`
	ReasoningParser string `koanf:"reasoning_parser" example:"\"none\""`
	Preload         bool   `koanf:"preload" own:"true"`
	Pinned          bool   `koanf:"pinned" own:"true"`
	// TTL is 0 to stay loaded while idle.
	TTL      time.Duration     `koanf:"ttl" example:"\"10m\""`
	Defaults Defaults          `koanf:"defaults"`
	Presets  map[string]Preset `koanf:"preset" own:"true"`
	Draft    Draft             `koanf:"draft"`
	// Options have passed the engine's schema or, with no Engine, that of the likeliest one.
	Options sdk.Values `koanf:"options"`
	// SharedOptions names the Options that came from model_defaults. An engine gets only those that it declares.
	SharedOptions []string `koanf:"-"`
	// AnyName makes the model answer to every name, as under `serve SOURCE` without --name.
	AnyName bool `koanf:"-"`
	// Unchecked, if set, is why the model is never loaded: its engine could not describe its options, or it was
	// discovered with a fault.
	Unchecked error `koanf:"-"`
	// Found says that the source was discovered (see [Config.With]), and not written in the config.
	Found bool `koanf:"-"`
	// Stamp changes with the files of a found model.
	Stamp string `koanf:"-"`
	// sharedContext says that Context came from model_defaults.
	sharedContext bool
}

// Spec returns the model's settings as an engine gets them, without its sources.
func (m Model) Spec() sdk.ModelSpec {
	return sdk.ModelSpec{
		Draft:   m.Draft.spec(),
		Context: m.Context, Parallel: m.Parallel, KVTokens: m.KVTokens, Devices: m.Devices, Options: m.Options,
	}
}

// Draft configures speculative decoding. For each kind of draft, true requires it, false turns it off, and nil leaves
// the choice to the engine.
type Draft struct {
	NGram *bool `koanf:"ngram"`
	MTP   *bool `koanf:"mtp"`
	// Source is a small model or a head, written like [Model.Source], or empty.
	Source string `koanf:"source" example:"\"HuggingFaceTB/SmolLM2-135M-Instruct\""`
}

func (d Draft) spec() sdk.Draft {
	is := func(key *bool, value bool) bool { return key != nil && *key == value }
	return sdk.Draft{NGram: is(d.NGram, true), NoNGram: is(d.NGram, false), MTP: is(d.MTP, true), NoMTP: is(d.MTP, false)}
}

func opt[T any](p *T) sdk.Opt[T] {
	if p == nil {
		return sdk.Opt[T]{}
	}
	return sdk.Some(*p)
}

// Engine says how to start an engine that is not found by its name alone.
type Engine struct {
	// Command begins with an absolute path, or with a bare name to look for on PATH.
	Command []string `koanf:"command" required:"true" example:"[\"/opt/mine/engine\"]"`
	// SHA256 is the program's checksum in hex, or empty.
	SHA256 string            `koanf:"sha256"`
	Env    map[string]string `koanf:"env" example:"{ MINE_DEBUG = \"1\" }"`
}
