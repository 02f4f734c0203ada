package api_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/sdk"
)

// The fake engine's figures. Tests run on synctest's clock, so the durations in their replies are exact.
const (
	promptTokens, cachedTokens, contextTokens = 12, 4, 4096
	loadTime, prefillTime, tokenTime          = 20 * time.Millisecond, 80 * time.Millisecond, 10 * time.Millisecond
)

// controlTokens have the ids from 256 on. Every other token is one byte, and its id is that byte.
var controlTokens = []string{"<s>", "<|im_start|>", "<|im_end|>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"}

// models describes the fake models. "chat" takes conversations as a proxy does, so its requests show how a dialect was
// read. "local" takes prompts as a native engine does, and "vectors" embeds and reranks.
var models = map[string]sdk.Info{
	"chat": {
		Context:   contextTokens,
		Abilities: sdk.Abilities{Chat: true, Constraints: true, Images: true, Logprobs: true, LogitBias: true, FairShare: true},
	},
	"local": {
		Context: contextTokens, Parallel: 4, ChatTemplate: pooltest.ChatML, RAM: sdk.Some[int64](1 << 20), Adapters: []string{"pirate"},
		Vocab: sdk.Vocab{
			Size: 256 + len(controlTokens), Control: controlTokens, BOS: "<s>", EOS: "<|im_end|>", AddBOS: true, Infill: sdk.FindInfill(controlTokens),
		},
		Weights:   sdk.Weights{Format: "gguf", Architecture: "llama", Type: "Q4_0", Parameters: 135e6, Bytes: 1 << 19, Hidden: 576},
		Abilities: sdk.Abilities{Tokenizer: true, TokenPrompts: true, Logprobs: true, FairShare: true},
	},
	"vectors": {Abilities: sdk.Abilities{Embedder: true, Reranker: true, FairShare: true}},
}

// engine is behind all the fake models. It answers each request by playing its script, which has one step a line:
//
//	text "Hi"          a token of text; with `echo` in place of the string, the text of the last message
//	think "Hm"         a token of reasoning
//	call ID NAME       the start of a tool call
//	args "{"           a token of that call's arguments
//	sleep 16s          a pause
//	hang               a pause until the request is cancelled
//	progress 8         a report on the prefill
//	drafts 5 3         the draft tokens that were proposed and accepted
//	uncounted          from here on, no counts or durations
//	fail KIND "words"  an error of that [sdk.ErrorKind]
//	length             the end, at the limit on tokens
//	stop "END"         the end, at that stop string
//
// The engine admits the request before its first output. A script that runs out ends with EOS.
type engine struct {
	mu       sync.Mutex
	script   string
	requests []*sdk.Request
	running  int
}

const defaultScript = `text "Hel"` + "\n" + `text "lo"`

func (e *engine) setScript(script string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.script = script
}

// takeRequests returns the requests since the last call.
func (e *engine) takeRequests() (requests []*sdk.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	requests, e.requests = e.requests, nil
	return requests
}

func (e *engine) inFlight() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.running
}

func (e *engine) generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	e.mu.Lock()
	// Sequences that run together start a millisecond apart, so that their events have one order.
	g := &generation{ctx: ctx, request: r, emit: emit, offset: time.Duration(e.running) * time.Millisecond}
	script := e.script
	e.requests, e.running = append(e.requests, r), e.running+1
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.running--
	}()
	g.sleep(g.offset)
	for line := range strings.Lines(script) {
		if step, argument, _ := strings.Cut(strings.TrimSpace(line), " "); step != "" && g.err == nil && ctx.Err() == nil {
			g.play(step, argument)
		}
	}
	switch {
	case ctx.Err() != nil:
		g.result.Finish, g.err = sdk.Finish{Reason: sdk.FinishCancelled}, nil
	case g.err == nil && g.result.Finish.Reason == 0:
		g.start()
		g.result.Finish.Reason = sdk.FinishEOS
	}
	return g.result, g.err
}

// generation is one playing of a script.
type generation struct {
	ctx                context.Context
	request            *sdk.Request
	emit               func(sdk.Event) error
	offset             time.Duration
	started, uncounted bool
	result             sdk.Result
	err                error
}

func (g *generation) play(step, argument string) {
	first, rest, _ := strings.Cut(argument, " ")
	switch step {
	case "text":
		if argument == "echo" {
			g.text(g.request.Chat.Messages[len(g.request.Chat.Messages)-1].Content[0].Text)
		} else {
			g.text(must(strconv.Unquote(argument)))
		}
	case "think":
		g.send(sdk.Delta{Reasoning: must(strconv.Unquote(argument))})
	case "call":
		g.send(sdk.Delta{Calls: []sdk.CallDelta{{ID: first, Name: rest}}})
	case "args":
		g.send(sdk.Delta{Calls: []sdk.CallDelta{{Arguments: must(strconv.Unquote(argument))}}})
	case "sleep":
		g.sleep(must(time.ParseDuration(argument)))
	case "hang":
		<-g.ctx.Done()
	case "progress":
		g.start()
		g.sleep(prefillTime / 2)
		g.err = g.emit(sdk.Progress{Processed: must(strconv.Atoi(argument)), Elapsed: prefillTime / 2})
	case "drafts":
		g.start()
		g.result.Usage.Drafted, g.result.Usage.Accepted = must(strconv.Atoi(first)), must(strconv.Atoi(rest))
	case "uncounted":
		g.uncounted = true
	case "fail":
		g.err = errorOf(first, rest)
	case "length":
		g.result.Finish.Reason = sdk.FinishLength
	case "stop":
		g.result.Finish = sdk.Finish{Reason: sdk.FinishStop, Stop: must(strconv.Unquote(argument))}
	default:
		panic("the script has an unknown step: " + step)
	}
}

func (g *generation) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-g.ctx.Done():
	}
}

func (g *generation) start() {
	if g.started {
		return
	}
	if g.started = true; !g.uncounted {
		g.result.Usage = sdk.Usage{Prompt: promptTokens, Cached: sdk.Some(cachedTokens)}
	}
	g.err = g.emit(sdk.Started{Prompt: g.result.Usage.Prompt, Cached: g.result.Usage.Cached})
}

// text sends one token, whose id is its first byte.
func (g *generation) text(text string) {
	token := sdk.Token{ID: int32(text[0]), Len: len(text)}
	if top, wanted := g.request.Logprobs.Get(); wanted {
		token.Logprob = -0.5
		token.Top = []sdk.Candidate{{ID: token.ID, Bytes: []byte(text), Logprob: -0.5}, {ID: '?', Bytes: []byte("?"), Logprob: -2}}[:min(top, 2)]
	}
	g.send(sdk.Delta{Bytes: []byte(text), Tokens: []sdk.Token{token}})
}

func (g *generation) send(d sdk.Delta) {
	g.start()
	usage := &g.result.Usage
	if usage.Completion == 0 {
		g.sleep(prefillTime)
	} else {
		g.sleep(tokenTime)
	}
	if !g.uncounted {
		g.result.Timings = sdk.Timings{
			Queue: sdk.Some(g.offset), Prefill: sdk.Some(prefillTime),
			Decode: sdk.Some(time.Duration(usage.Completion) * tokenTime), DecodeTokens: usage.Completion,
		}
		if usage.Completion++; d.Reasoning != "" {
			usage.Reasoning = sdk.Some(usage.Completion)
		}
	}
	d.Usage, d.Timings = *usage, g.result.Timings
	g.err = g.emit(d)
}

func errorOf(name, message string) error {
	if name == sdk.ContextLength.String() {
		return sdk.ContextLengthError(5000, contextTokens)
	}
	for kind := sdk.Internal; kind <= sdk.Crashed; kind++ {
		if kind.String() == name {
			return sdk.Errorf(kind, "%s", must(strconv.Unquote(message)))
		}
	}
	panic("the script has an unknown kind of error: " + name)
}

// must is for a script's arguments: a mistake in one is the test's own.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprint("the script has a wrong argument: ", err))
	}
	return value
}

func load(context.Context, sdk.OpenRequest) error {
	time.Sleep(loadTime)
	return nil
}

// embed derives each vector from the length of its text.
func (e *engine) embed(_ context.Context, r *sdk.EmbedRequest) (embeddings sdk.Embeddings, _ error) {
	for _, input := range r.Inputs {
		embeddings.Vectors = append(embeddings.Vectors, []float32{float32(len(input.Text)), 0.5})
	}
	embeddings.Usage, embeddings.Timings = e.prefill()
	return embeddings, nil
}

// rerank scores each document by its length.
func (e *engine) rerank(_ context.Context, r *sdk.RerankRequest) (ranking sdk.Ranking, _ error) {
	for _, document := range r.Documents {
		ranking.Scores = append(ranking.Scores, float32(len(document)))
	}
	ranking.Usage, ranking.Timings = e.prefill()
	return ranking, nil
}

// prefill heeds only one step of the script, `uncounted`.
func (e *engine) prefill() (sdk.Usage, sdk.Timings) {
	time.Sleep(prefillTime)
	e.mu.Lock()
	defer e.mu.Unlock()
	if strings.Contains(e.script, "uncounted") {
		return sdk.Usage{}, sdk.Timings{}
	}
	return sdk.Usage{Prompt: promptTokens}, sdk.Timings{Queue: sdk.Some(time.Duration(0)), Prefill: sdk.Some(prefillTime)}
}
