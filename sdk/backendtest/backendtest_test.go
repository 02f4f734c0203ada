package backendtest_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/backendtest"
)

// The test binary is also each engine.
func TestMain(m *testing.M) {
	name := os.Getenv("VARIANT")
	if f, ok := faults[name]; ok {
		f.serve()
	} else if h, ok := honest[name]; ok {
		h.serve()
	} else {
		m.Run()
	}
}

// run returns the details of the checks by their status and name.
func run(t *testing.T, name string, c backendtest.Config) map[backendtest.Status]map[string]string {
	outcomes := map[backendtest.Status]map[string]string{backendtest.Pass: {}, backendtest.Fail: {}, backendtest.Skip: {}}
	c.Model.Source.Path = "."
	c.Env = []string{"VARIANT=" + name, "GORACE=atexit_sleep_ms=0"}
	err := backendtest.Run(t.Context(), os.Args[:1], c, func(o backendtest.Outcome) { outcomes[o.Status][o.Check] = o.Detail })
	require.Equal(t, len(outcomes[backendtest.Fail]) > 0, err != nil, "%v", err)
	return outcomes
}

// together runs more subtests at once than t.Parallel would, as the toy mostly sleeps.
func together[V any](t *testing.T, cases map[string]V, test func(*testing.T, string, V)) {
	t.Parallel()
	var group errgroup.Group
	group.SetLimit(8)
	for name, c := range cases {
		group.Go(func() error { t.Run(name, func(t *testing.T) { test(t, name, c) }); return nil })
	}
	require.NoError(t, group.Wait())
}

// spared names the checks to skip for a fault. The first fault of each check runs them all, to show that no other
// fails. The rest run only their own check, unless that one reads the others' replies.
func spared(name string) (skip []string) {
	own := faults[name].check
	first := ""
	for _, other := range slices.Backward(slices.Sorted(maps.Keys(faults))) {
		if check := faults[other].check; check == own {
			first = other
		} else if check != "open" && check != "generate" {
			skip = append(skip, check)
		}
	}
	if own != "exit-with-host" && (name == first || own == "events" || own == "counts" || own == "durations" || own == "waits") {
		return []string{"exit-with-host"} // It costs another process.
	}
	return skip
}

func TestEachFaultFailsItsOwnCheck(t *testing.T) {
	together(t, faults, func(t *testing.T, name string, f fault) {
		c := backendtest.Config{Skip: spared(name)}
		if name == "hangs" || f.check == "exit-with-host" {
			c.Timeout = 15 * time.Second
		}
		failed := run(t, name, c)[backendtest.Fail]
		require.Equal(t, []string{f.check}, slices.Collect(maps.Keys(failed)), "%q", failed)
		require.Regexp(t, f.says, failed[f.check])
	})
}

// proxy answers chats, and knows no counts, durations or tokens, nor which stop string matched.
func proxy(generate generator) generator {
	return func(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
		if r.Chat != nil {
			r.Prompt = r.Chat.Messages[0].Content
		}
		result, err := generate(ctx, r, func(event sdk.Event) error {
			switch e := event.(type) {
			case sdk.Started:
				return emit(sdk.Started{})
			case sdk.Delta:
				return emit(sdk.Delta{Bytes: e.Bytes})
			}
			return nil
		})
		if result.Finish.Reason == sdk.FinishStop {
			result.Finish.Reason = sdk.FinishEOS
		}
		return sdk.Result{Finish: sdk.Finish{Reason: result.Finish.Reason}}, err
	}
}

// honest engines are correct, each in a way that leaves some checks nothing to go by.
var honest = map[string]struct {
	skipped []string
	variant
}{
	"complete": {nil, sharing(nil)},
	"proxy": {[]string{
		"adapters", "cache-scopes", "call-constraints", "constraints", "context", "counts", "durations", "fair-share", "images", "logprobs", "waits",
	}, variant{
		around: func(generate generator) generator { return proxy(refusingLogprobs(generate)) },
		info: func(i *sdk.Info) {
			*i = sdk.Info{Abilities: sdk.Abilities{Chat: true, Logprobs: true, LogitBias: true, IgnoreEOS: true, TokenPrompts: true}}
		},
	}},
	"never the same twice": {[]string{"cache-scopes", "fair-share", "stops"}, variant{request: func(r *sdk.Request) {
		if last := &r.Prompt[len(r.Prompt)-1]; len(last.Text) > 40 {
			last.Text = strconv.Itoa(1e8+rand.IntN(9e8)) + last.Text[9:]
		}
	}}},
	"embeddings only": {
		[]string{
			"adapters", "cache-scopes", "call-constraints", "cancellation", "concurrency", "constraints", "context", "counts", "durations", "events",
			"fair-share", "generate", "ignore-eos", "images", "logit-bias", "logprobs", "max-tokens", "scorer", "stops", "token-prompts", "waits",
		},
		variant{around: func(generator) generator {
			return func(context.Context, *sdk.Request, emitter) (sdk.Result, error) {
				return sdk.Result{}, sdk.Errorf(sdk.Unsupported, "this model only embeds")
			}
		}},
	},
	"asks to be relaunched": {[]string{"fair-share"}, variant{plugin: func(p *sdk.Plugin) {
		if os.Getenv("BEADS") == "" {
			p.Open = func(context.Context, sdk.OpenRequest) (sdk.Backend, error) {
				return nil, &sdk.Relaunch{Env: map[string]string{"BEADS": "10"}}
			}
		}
	}}},
}

func TestHonestEnginesPass(t *testing.T) {
	skipped := map[string][]string{}
	for name, h := range honest {
		skipped[name] = h.skipped
	}
	together(t, skipped, func(t *testing.T, name string, want []string) {
		outcomes := run(t, name, backendtest.Config{})
		require.Empty(t, outcomes[backendtest.Fail])
		require.Equal(t, want, slices.Sorted(maps.Keys(outcomes[backendtest.Skip])))
	})
}

func TestSkippingACheck(t *testing.T) {
	t.Parallel()
	outcomes := run(t, "has one cache for all", backendtest.Config{Skip: []string{"cache-scopes"}})
	require.Empty(t, outcomes[backendtest.Fail])
	require.Equal(t, "left out on request", outcomes[backendtest.Skip]["cache-scopes"])

	err := backendtest.Run(t.Context(), nil, backendtest.Config{Skip: []string{"cache"}}, nil)
	require.ErrorContains(t, err, `there is no check "cache" to skip. Choose from: description, `)
}

func TestOneCall(t *testing.T) {
	t.Parallel()
	t.Run("in a subtest (with brackets)", func(t *testing.T) {
		backendtest.Test(t, toyPlugin(&toy{}), backendtest.Config{})
	})
}
