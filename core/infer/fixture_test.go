package infer

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// fixture is a Service over a real pool, whose one model "m" runs on a fake engine. Its clock is synctest's.
type fixture struct {
	*testing.T
	*Service
	engine *pooltest.Engine
	logged func() string

	mu      sync.Mutex
	records []report.Record
}

// serve runs a test on the engine. modelKeys is the HCL inside the model's block.
func serve(t *testing.T, modelKeys string, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, engine: pooltest.NewEngine()}
		f.engine.Params = sdk.Schema{{Name: "typical_p", Type: sdk.TypeFloat, Max: sdk.Some(1.0)}}
		p := pooltest.New(t, "model \"m\" {\nengine = \"fake\"\n"+modelKeys+"\n}", pooltest.Engines{"fake": f.engine})
		f.Service, f.logged = New(p.Pool, &report.Reporter{Log: p.Log, Metrics: p.Metrics, Keep: f.keep}), p.Logged
		test(f)
		require.Empty(t, f.reporter.Live(), "every request has ended")
	})
}

func (f *fixture) keep(r report.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.records = append(f.records, r)
}

func (f *fixture) allRecords() []report.Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.records)
}

func (f *fixture) onlyRecord() report.Record {
	f.Helper()
	records := f.allRecords()
	require.Len(f, records, 1)
	return records[0]
}

// readTime is how long every request takes from its arrival to the Service.
const readTime = time.Millisecond

func callBy(key string) Call {
	return Call{ID: rand.Text(), API: "test", Arrived: time.Now().Add(-readTime), Caller: Caller{Key: key}}
}

// completion asks to continue a text, which has one token for each byte.
func completion(text string) *Request { return &Request{Prompts: []RawPrompt{{{Text: text}}}} }

// conversation is a chat whose turns alternate, beginning with the user's.
func conversation(turns ...string) *Request {
	r := &Request{Chat: &sdk.Chat{}}
	for i, text := range turns {
		r.Chat.Messages = append(r.Chat.Messages, sdk.Message{Role: []string{"user", "assistant"}[i%2], Content: []sdk.Part{{Text: text}}})
	}
	return r
}

func (f *fixture) start(ctx context.Context, call Call, r *Request) *Run {
	f.Helper()
	run, err := f.Start(ctx, call, r)
	require.NoError(f, err)
	return run
}

// drain reads a run's events to their end.
func drain(run *Run) (events []Event, reply *Reply, err error) {
	for ended := false; !ended; {
		<-run.Ready()
		var more []Event
		more, ended = run.Take()
		events = append(events, more...)
	}
	reply, err = run.Reply()
	return events, reply, err
}

// ask runs a request to its end. It may be called from any goroutine.
func (f *fixture) ask(key string, r *Request) (*Reply, error) {
	run, err := f.Start(f.Context(), callBy(key), r)
	if err != nil {
		return nil, err
	}
	_, reply, err := drain(run)
	return reply, err
}

func (f *fixture) answer(r *Request) *Reply {
	f.Helper()
	reply, err := f.ask("", r)
	require.NoError(f, err)
	return reply
}

type generateFunc func(context.Context, *sdk.Request, func(sdk.Event) error) (sdk.Result, error)

type replacedBackend struct {
	sdk.Backend
	generate generateFunc
}

func (b replacedBackend) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	return b.generate(ctx, r, emit)
}

// replaceGenerate loads the model, replaces its Generate, and returns the original backend. It is for what a script
// cannot do, since the fake engine has admitted and counted a request before its script runs.
func (f *fixture) replaceGenerate(generate generateFunc) sdk.Backend {
	instance, err := f.catalog.Find("m").Acquire(f.Context())
	require.NoError(f, err)
	f.Cleanup(instance.Release)
	original := instance.Backend
	instance.Backend = replacedBackend{original, generate}
	return original
}

// compute is a step of a script that takes that long, unless the request is cancelled.
func compute(d time.Duration) pooltest.Step {
	return func(ctx context.Context, _ *pooltest.Call) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

// endless is a step of a script that generates a token in each interval, until the reply is done or cancelled.
func endless(interval time.Duration) pooltest.Step {
	return func(ctx context.Context, c *pooltest.Call) error {
		for !c.Done() && compute(interval)(ctx, c) == nil && ctx.Err() == nil {
			c.Add(sdk.Token{ID: 'x'}, []byte("x"))
		}
		return nil
	}
}
