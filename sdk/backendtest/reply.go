package backendtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/tacho/tacho/sdk"
)

// openings are prompts that any model continues. They differ in length and in their first word.
var openings = []string{
	"Once upon a time, in a small town by the sea, there lived an old sailor who told long stories about",
	"Here is a list of twenty things that everyone should pack before they leave for a long walk in the mountains, and the first of them is",
	"Water moves from the oceans to the clouds and back again, and this happens in the following steps",
	"My grandmother kept a garden behind her house, and every spring, as soon as the last frost had gone and the days had grown a little longer, she would",
}

// longText fills several blocks of a prefix cache, in about 100 tokens.
var longText = strings.Join(openings, ". ")

// prompt begins with BOS if the model wants one, as Tacho's prompts do.
func (s *session) prompt(text string) sdk.Prompt {
	if vocab := s.info.Vocab; vocab.AddBOS {
		return sdk.Prompt{{Control: vocab.BOS}, {Text: text}}
	}
	return sdk.Prompt{{Text: text}}
}

// request is greedy, and a chat if the engine takes them.
func (s *session) request(text string, maxTokens int) *sdk.Request {
	r := &sdk.Request{ID: rand.Text(), MaxTokens: sdk.Some(maxTokens), Sampling: sdk.Sampling{Temperature: sdk.Some(0.0)}}
	if s.info.Abilities.Chat {
		r.Chat = &sdk.Chat{Messages: []sdk.Message{{Role: "user", Content: []sdk.Part{{Text: text}}}}}
	} else {
		r.Prompt = s.prompt(text)
	}
	return r
}

// longRequest runs to its limit, if the engine can be made to.
func (s *session) longRequest(text string, maxTokens int) *sdk.Request {
	r := s.request(text, maxTokens)
	r.IgnoreEOS = s.info.Abilities.IgnoreEOS
	return r
}

// reply is all that the host saw of one request.
type reply struct {
	request *sdk.Request
	events  []sdk.Event
	deltas  []sdk.Delta
	// arrivals has each delta's time since the request was sent, and took the result's.
	arrivals []time.Duration
	took     time.Duration
	text     string
	tokens   []sdk.Token
	sdk.Result
	cancelled bool
}

func (r *reply) String() string {
	return fmt.Sprintf("the reply %.60q (MaxTokens %v, %v)", r.text, r.request.MaxTokens, r.Finish.Reason)
}

type generator func(context.Context, *sdk.Request, func(sdk.Event) error) (sdk.Result, error)

// observe makes a call. Beside an error, the reply has what came before it.
func observe(ctx context.Context, generate generator, request *sdk.Request) (*reply, error) {
	// No request of ours asks for a tenth of these.
	const maxEvents, maxBytes = 20_000, 1 << 20
	var (
		r     = &reply{request: request}
		text  strings.Builder
		err   error
		began = time.Now()
	)
	r.Result, err = generate(ctx, request, func(e sdk.Event) error {
		if r.events = append(r.events, e); len(r.events) > maxEvents || text.Len() > maxBytes {
			return fmt.Errorf("the reply runs on without end, though MaxTokens is %v", request.MaxTokens)
		}
		if d, ok := e.(sdk.Delta); ok {
			r.deltas, r.arrivals, r.tokens = append(r.deltas, d), append(r.arrivals, time.Since(began)), append(r.tokens, d.Tokens...)
			text.Write(d.Bytes)
		}
		return nil
	})
	r.took, r.text = time.Since(began), text.String()
	if err != nil {
		return r, fmt.Errorf("a request failed with %v: %w", sdk.AsError(err).Kind, err)
	}
	return r, nil
}

// generate also keeps the reply for the checks that read them all.
func (s *session) generate(ctx context.Context, request *sdk.Request) (*reply, error) {
	r, err := observe(ctx, s.backend.Generate, request)
	if err == nil {
		s.record(r)
	}
	return r, err
}

func (s *session) record(r *reply) {
	s.recording.Lock()
	defer s.recording.Unlock()
	s.replies = append(s.replies, r)
}

func is(err error, kind sdk.ErrorKind) bool { return err != nil && sdk.AsError(err).Kind == kind }

// refused checks that a call with bad input failed with an error of that kind.
func refused(input string, err error, want sdk.ErrorKind) error {
	switch {
	case err == nil:
		return fmt.Errorf("%s was accepted. Refuse it with an error of kind %v", input, want)
	case !is(err, want):
		return fmt.Errorf("%s needs an error of kind %v, not %v: %w", input, want, sdk.AsError(err).Kind, err)
	}
	return nil
}
