package sdk

import "context"

// Plugin describes an engine. Pass it to [Serve].
type Plugin struct {
	Name, Version string
	// Options are the keys of a model's options block.
	Options Schema
	// Params are the request keys, beyond [Sampling], that the engine wants in [Request.Extra].
	// Tacho refuses other servers' keys that would change the reply, such as mirostat, unless they are among them.
	Params Schema
	// AnyParams asks for every key of a chat or text completion that Tacho does not know, as a proxy does.
	AnyParams bool
	// Abilities are those that the engine has with some model, for "tacho plugin list". [Info] has one model's.
	Abilities Abilities
	// Inspect says whether the engine can serve a model, from its headers alone. It must not load weights, or need a
	// device or the network. In a folder that is being downloaded, only the small files are there yet. An error's Param
	// may name the option at fault. Inspect may be nil.
	Inspect func(context.Context, ModelSpec) (Info, error)
	// Prepare does the part of a load that needs almost no memory, such as converting the files, and fails if it can
	// tell that Open would. Tacho calls it before it unloads other models, so that none is unloaded for a load that
	// will fail. It must therefore not depend on how much memory is free, and MaxKVTokens is not yet set. Open may
	// follow in the same process, but must also work without it. Prepare may be nil.
	Prepare func(context.Context, OpenRequest) error
	// Open loads the model. It is called once in a process, and its context ends when it returns.
	Open func(context.Context, OpenRequest) (Backend, error)
}

// ModelSpec is a model as the operator configured it. A zero number leaves the choice to the engine.
type ModelSpec struct {
	// Source has an empty Path if the config gives none.
	Source Source
	// Context is the number of tokens that one request may use, prompt and reply together.
	Context int
	// Parallel is the number of requests decoded together.
	Parallel int
	// KVTokens is the size of the pool that those requests share.
	KVTokens int
	// MaxKVTokens bounds the engine's choice of KVTokens, so that other models have room. It is never less than a
	// Context that is set. An engine that obeys it must do so in Inspect too.
	MaxKVTokens int
	// Devices holds names such as "cpu" and "cuda:0". Empty means the best there is.
	Devices []string
	Draft   Draft
	Cache   Cache
	Options Values
}

// Cache is the space for prefixes that were evicted from the KV cache. An engine may leave it unused.
type Cache struct {
	// RAM is this model's budget in bytes. If it is absent, the engine chooses, and should be a [CacheLimiter].
	RAM Opt[int64]
	// Disk is the budget in bytes for all that is in Dir, which every model and engine shares. With 0, nothing
	// may be written. Dir may not exist yet.
	Disk int64
	Dir  string
}

// Draft holds the operator's settings for speculative decoding. Open must fail if the engine cannot do what they ask.
// The engine decides whatever is neither asked for nor turned off.
type Draft struct {
	// NGram asks for drafts that need no model, such as those found earlier in the prompt, and NoNGram turns them off.
	NGram, NoNGram bool
	// MTP asks for the model's multi-token prediction head, and NoMTP turns it off.
	MTP, NoMTP bool
	// Source is a small model with the same vocabulary, or a head for the model. Its Path is empty if there is none.
	Source Source
}

// Source is a checkpoint on this machine.
type Source struct {
	// Path is an absolute path to a file or a folder.
	Path string
	// Type is the weight type asked for, in upper case, such as "Q4_0". It may be empty.
	Type string
	// Revision is the commit that a download came from. It is empty for the operator's own files.
	Revision string
}

// OpenRequest is what an engine needs to load a model.
type OpenRequest struct {
	Model ModelSpec
	// Dir is the engine's private folder. It persists between runs, and all processes of the same engine share it.
	Dir string
	// Progress tells the operator what a slow load is doing, such as "converting to Q8_0". It is never nil.
	Progress func(stage string)
}

// Relaunch is an error with which Prepare or Open asks for a new process, with these variables added to its
// environment. It is for settings that take effect only when a program starts, and that depend on the model's options,
// such as where a native library finds its own libc. Tacho obeys once in a load, and remembers the variables, so only a
// model's first load starts two processes.
type Relaunch struct {
	Env map[string]string
}

func (*Relaunch) Error() string { return "the engine asked to be started again" }

// Backend is a loaded model. Its methods are called concurrently.
type Backend interface {
	Info() Info
	// Generate answers one request. It must send [Started] before any other event, call emit from one goroutine at a
	// time, and not call it after returning. emit may block. When ctx ends it must stop soon, and return the counts so
	// far with [FinishCancelled] and no error.
	Generate(ctx context.Context, r *Request, emit func(Event) error) (Result, error)
	// Close frees the model. No call follows it.
	Close(context.Context) error
}

// Tokenizer is a [Backend] that converts between text and token ids.
type Tokenizer interface {
	// Tokenize returns the ids that Generate would use for the prompt, whatever its length. For an image it returns a 0
	// for each position that the image takes.
	Tokenize(context.Context, Prompt) ([]int32, error)
	// Detokenize returns each token's bytes.
	Detokenize(ctx context.Context, ids []int32) ([][]byte, error)
}

// StatsReporter is a [Backend] that reports its state for the metrics.
type StatsReporter interface {
	Stats(context.Context) (Stats, error)
}

// CacheLimiter is a [Backend] whose prefix cache in RAM can shrink to the memory that the models leave free. It must be
// a [StatsReporter] too, for [Stats.CacheRAM].
type CacheLimiter interface {
	// LimitCache returns once the prefixes take at most that many bytes, and keeps them within that until the next
	// call. Tacho calls it only if [Cache.RAM] is absent.
	LimitCache(ctx context.Context, ram int64) error
}

// Stats is a backend's state at one moment.
type Stats struct {
	// KVUsed counts the tokens in the KV cache, idle prefixes included and shared ones once.
	KVUsed     int
	KVCapacity int
	// RAM and VRAM are the bytes that the engine holds now.
	RAM, VRAM Opt[int64]
	// CacheRAM is the part of RAM that a [CacheLimiter] can give up.
	CacheRAM int64
	// VRAMFree and VRAMTotal are those of the model's GPUs together, whoever else uses them.
	VRAMFree, VRAMTotal Opt[int64]
}

// Info describes a model. Inspect fills in what the headers tell, and an open Backend fills in everything.
type Info struct {
	// Context and Parallel are the values in force, or 0 if the engine cannot know.
	Context, Parallel int
	// Files names the files that Open reads in a source folder, so that Tacho can download them.
	Files []string
	// Device tells the operator what does the computing, such as "CPU (AVX2)".
	Device string
	// Bandwidth is the bytes a second at which the device's memory can be read, as the engine measured it.
	Bandwidth Opt[int64]
	// RAM and VRAM are the bytes that the model takes with its KV cache full. Inspect sees no device, so if the model
	// would get a GPU, it assumes that all of it fits there. If Inspect gives 0 for both, the model runs on another
	// machine: it is never evicted, and evicts no other.
	RAM, VRAM Opt[int64]
	// ChatTemplate is the model's Jinja template, if it has one.
	ChatTemplate string
	Vocab        Vocab
	Weights      Weights
	Abilities    Abilities
	// Adapters names the LoRA adapters that a request may choose, in order of [Adapter.ID].
	Adapters []string
	// SharedCache says that the engine cannot keep each [Request.CacheScope] apart, as with most servers behind a proxy.
	// Tacho then tells a caller only of the hits that have [Usage.CachedInScope].
	SharedCache bool
}

// Vocab is what Tacho must know of a vocabulary to build a [Prompt].
type Vocab struct {
	Size int
	// Control spells the tokens that ordinary text must never produce.
	Control []string
	// BOS and EOS are spellings, or empty.
	BOS, EOS string
	// AddBOS asks Tacho to begin each text prompt with BOS. An engine never adds it.
	AddBOS bool
	// Infill may be left empty for the tokens that [FindInfill] finds among Control.
	Infill InfillTokens
}

// Abilities lists the optional parts of the contract that an engine honours.
// Tacho refuses a request that needs another.
type Abilities struct {
	// Chat asks for conversations as a [Chat]. The engine then owns the template, and finds the reasoning and calls.
	Chat bool
	// Infill asks for fill-in-the-middle requests as an [Infill], as a proxy does. Other engines get a Prompt that is
	// written with [Vocab.Infill].
	Infill bool
	// Constraints covers [Request.Constraint] and [Reasoning.Budget].
	Constraints bool
	// CallConstraints adds [Constraint.Repeats], [SchemaRule.Arguments] and [SchemaRule.Quote]. The engine also
	// matches no stop string inside a constraint's language. Tacho then holds every tool call to a grammar.
	CallConstraints bool
	Images          bool
	TokenPrompts    bool
	Logprobs        bool
	LogitBias       bool
	IgnoreEOS       bool
	// Draft says that the model speculates without being given a prediction.
	Draft bool
	// FairShare says that the engine orders its requests by their Tenant and Priority, and so wants them all at once.
	// Tacho holds back another engine's requests past [Info.Parallel], and orders them itself.
	FairShare bool
	// For an open Backend, [Serve] sets these from the interfaces that it implements.
	Tokenizer    bool
	Scorer       bool
	Stats        bool
	Embedder     bool
	Reranker     bool
	CacheLimiter bool
}
