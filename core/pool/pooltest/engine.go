package pooltest

import (
	"context"
	"slices"
	"sync"

	"github.com/tacho/tacho/sdk"
)

// ChatML is the chat template of a [NewEngine].
const ChatML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// Engine is a fake engine. Set its fields before the pool loads it. Its methods may be called at any time.
//
// Its tokenizer makes a token of each byte, whose id is the byte's value. The control tokens follow from id 256.
// Each piece of a scripted reply is one token, which gets the next free id the first time that it is used.
type Engine struct {
	// Info is what Inspect and the open Backend report. For embeddings, set Abilities.Embedder, and so on.
	Info sdk.Info
	// These are as in [sdk.Plugin].
	Options, Params sdk.Schema
	AnyParams       bool

	// The hooks may be nil. OnInspect, OnPrepare and OnOpen run within those calls, to delay or fail them.
	OnInspect func(context.Context, sdk.ModelSpec) error
	OnPrepare func(context.Context, sdk.OpenRequest) error
	OnOpen    func(context.Context, sdk.OpenRequest) error
	// Generate replaces the script, which always admits its request and counts its tokens. It is for an engine that
	// refuses a request, cannot count, or reports chosen figures.
	Generate func(context.Context, *sdk.Request, func(sdk.Event) error) (sdk.Result, error)
	// Embed replaces the default, whose vector for an input of n tokens is [n, 1, 2, 3].
	Embed func(context.Context, *sdk.EmbedRequest) (sdk.Embeddings, error)
	// Rerank replaces the default, which scores a document by the number of times that it contains the query.
	Rerank func(context.Context, *sdk.RerankRequest) (sdk.Ranking, error)
	// Stats is the answer to every Stats call, if Info.Abilities.Stats is set.
	Stats sdk.Stats

	mu        sync.Mutex
	script    []Step
	requests  []*sdk.Request
	processes []*process
	loads     int
	// pieces holds the spellings of the ids that follow the control tokens.
	pieces []string
}

// NewEngine returns a chat model with a context of 4096 tokens and 4 slots, which answers every request with the
// script. With no script it answers "Hello world" in two tokens. Its memory is unknown.
func NewEngine(script ...Step) *Engine {
	if len(script) == 0 {
		script = []Step{Text("Hello", " world")}
	}
	return &Engine{script: script, Info: sdk.Info{
		Context: 4096, Parallel: 4, Device: "fake", ChatTemplate: ChatML,
		Vocab:     sdk.Vocab{Size: 1 << 16, Control: []string{"<|im_start|>", "<|im_end|>"}, EOS: "<|im_end|>"},
		Abilities: sdk.Abilities{Tokenizer: true, TokenPrompts: true, Logprobs: true},
	}}
}

// Reply replaces the script for the requests that come from now on.
func (e *Engine) Reply(script ...Step) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.script = script
}

// Requests returns the requests that Generate and Score have received, oldest first.
func (e *Engine) Requests() []*sdk.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

// Loads counts the calls to Open, including those that failed.
func (e *Engine) Loads() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.loads
}

// Running returns the added environment, as KEY=VALUE pairs, of each process that has been started and has not ended.
func (e *Engine) Running() (environments [][]string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.processes {
		if p.alive.Err() == nil {
			environments = append(environments, p.env)
		}
	}
	return environments
}

// Crash ends all the engine's processes. Their calls fail with [sdk.Crashed].
func (e *Engine) Crash() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.processes {
		p.Kill()
	}
}

func (e *Engine) start(env []string) *process {
	p := &process{engine: e, env: env}
	p.alive, p.kill = context.WithCancel(context.Background())
	e.mu.Lock()
	defer e.mu.Unlock()
	e.processes = append(e.processes, p)
	return p
}

// receive records a request, and returns the script that answers it.
func (e *Engine) receive(r *sdk.Request) []Step {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests = append(e.requests, r)
	return e.script
}
