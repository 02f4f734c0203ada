package launch_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/launch"
)

// The test binary is also the engine.
func TestMain(m *testing.M) {
	if os.Getenv("TACHO_PLUGIN") == "" {
		os.Exit(m.Run())
	}
	if kind := os.Getenv("SAMPLES"); kind != "" {
		sdk.Serve(samplePlugin(kind == "full"))
		return
	}
	sdk.Serve(sdk.Plugin{
		Name: "test", Options: sdk.Schema{{Name: "size", Type: sdk.TypeInt}},
		Inspect: func(_ context.Context, m sdk.ModelSpec) (sdk.Info, error) {
			return sdk.Info{}, fmt.Errorf("%s: %w", m.Source.Path, sdk.Errorf(sdk.Unsupported, "bad \xff byte"))
		},
		Open: func(_ context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
			if os.Getenv("DEVICE") == "" {
				return nil, &sdk.Relaunch{Env: map[string]string{"DEVICE": "abacus"}}
			}
			r.Progress("counting beads")
			return backend{}, nil
		},
	})
}

type backend struct{}

func (backend) Info() sdk.Info              { return sdk.Info{Device: os.Getenv("DEVICE")} }
func (backend) Close(context.Context) error { return nil }

func (backend) Stats(context.Context) (sdk.Stats, error) { os.Exit(3); return sdk.Stats{}, nil }

// Generate says one token, and then waits to be cancelled.
func (backend) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g := sdk.NewGeneration(r, emit)
	g.Admit(len(r.Prompt[0].Text), sdk.Some(0), 1<<30)
	g.Add(sdk.Token{}, []byte("\xc3"))
	<-ctx.Done()
	return g.Result()
}

// Score says how it was asked, and then generates.
func (b backend) Score(ctx context.Context, r *sdk.Request, s sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	if err := emit(sdk.Scored{ID: int32(s.Top), Distribution: make([]float32, 1<<19)}); err != nil {
		return sdk.Result{}, err
	}
	return b.Generate(ctx, r, emit)
}

func start(t *testing.T, env ...string) *launch.Process {
	p, err := launch.Start(t.Context(), launch.Command{Args: os.Args[:1], Env: env})
	require.NoError(t, err)
	t.Cleanup(func() { p.Kill() })
	return p
}

func open(t *testing.T) (*launch.Process, sdk.Backend) {
	t.Setenv("DEVICE", "the host's")
	p, stages := start(t, "DEVICE=abacus"), []string{}
	b, err := p.Plugin.Open(t.Context(), sdk.OpenRequest{Progress: func(s string) { stages = append(stages, s) }})
	require.NoError(t, err)
	require.Equal(t, []string{"counting beads"}, stages)
	require.Equal(t, sdk.Info{Device: "abacus", Abilities: sdk.Abilities{Scorer: true, Stats: true}}, b.Info())
	return p, b
}

func TestBeforeAModelIsOpen(t *testing.T) {
	p := start(t, "DEVICE=")
	require.Equal(t, sdk.Schema{{Name: "size", Type: sdk.TypeInt}}, p.Plugin.Options)
	_, err := p.Plugin.Inspect(t.Context(), sdk.ModelSpec{Source: sdk.Source{Path: "/m"}})
	require.Equal(t, sdk.Errorf(sdk.Unsupported, "/m: bad \uFFFD byte"), err)
	_, err = p.Plugin.Open(t.Context(), sdk.OpenRequest{})
	require.Equal(t, &sdk.Relaunch{Env: map[string]string{"DEVICE": "abacus"}}, err)
}

func TestCancelledRequestStillGetsItsResult(t *testing.T) {
	_, b := open(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const size = 8 << 20 // Past gRPC's default limit.
	result, err := b.Generate(ctx, &sdk.Request{Prompt: sdk.Prompt{{Text: strings.Repeat("a", size)}}}, func(e sdk.Event) error {
		if d, ok := e.(sdk.Delta); ok {
			require.Equal(t, []byte("\xc3"), d.Bytes)
			cancel()
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, sdk.FinishCancelled, result.Finish.Reason)
	require.Equal(t, sdk.Usage{Prompt: size, Cached: sdk.Some(0), Completion: 1}, result.Usage)

	_, err = b.(sdk.Tokenizer).Tokenize(t.Context(), nil)
	require.Equal(t, sdk.Unsupported, sdk.AsError(err).Kind)
}

func TestScoringIsCancelledLikeAnyRequest(t *testing.T) {
	_, b := open(t)
	for _, scoring := range []sdk.Scoring{{}, {Top: 3}} {
		ctx, cancel := context.WithCancel(t.Context())
		result, err := b.(sdk.Scorer).Score(ctx, &sdk.Request{Prompt: sdk.Prompt{{Text: "abc"}}}, scoring, func(e sdk.Event) error {
			if s, ok := e.(sdk.Scored); ok {
				require.Equal(t, []int{scoring.Top, 1 << 19}, []int{int(s.ID), len(s.Distribution)})
				cancel()
			}
			return nil
		})
		cancel()
		require.NoError(t, err)
		require.Equal(t, sdk.FinishCancelled, result.Finish.Reason)
	}
}

func TestACrashEndsTheCallAfterItsEvents(t *testing.T) {
	p, b := open(t)
	var last sdk.Usage
	_, err := b.Generate(t.Context(), &sdk.Request{Prompt: sdk.Prompt{{Text: "abc"}}}, func(e sdk.Event) error {
		if delta, ok := e.(sdk.Delta); ok {
			last = delta.Usage
			_, _ = b.(sdk.StatsReporter).Stats(t.Context())
		}
		return nil
	})
	require.Equal(t, sdk.Crashed, sdk.AsError(err).Kind)
	require.Equal(t, sdk.Usage{Prompt: 3, Cached: sdk.Some(0), Completion: 1}, last)
	<-p.Lost()
	require.Equal(t, "exit status 3", p.Kill())
}

func TestWhatCannotBeLaunched(t *testing.T) {
	program, err := os.ReadFile(os.Args[0])
	require.NoError(t, err)
	sum := sha256.Sum256(program)
	p, err := launch.Start(t.Context(), launch.Command{Args: os.Args[:1], SHA256: sum[:]})
	require.NoError(t, err)
	p.Kill()

	sum[0]++
	for message, command := range map[string]launch.Command{
		"checksums did not match":                {Args: os.Args[:1], SHA256: sum[:]},
		"no such file":                           {Args: []string{"/no/such/engine"}},
		`it printed "hello" where the handshake`: {Args: []string{"echo", "hello"}},
		"has no certificate":                     {Args: []string{"sh", "-c", `echo "1|1|unix|$PLUGIN_UNIX_SOCKET_DIR/s|grpc|"; exec sleep 60`}},
		"no handshake (exit status 7)":           {Args: []string{"sh", "-c", "exit 7"}},
		`it printed "\x00\x00`:                   {Args: []string{"cat", "/dev/zero"}},
		"version 99 of the engine protocol, and this Tacho speaks version 1": {Args: []string{"sh", "-c", "echo '1|99|unix|/nowhere|grpc|'; exec sleep 60"}},
	} {
		_, err := launch.Start(t.Context(), command)
		require.ErrorContains(t, err, message)
	}
}

// onLine is a Stderr that calls a function.
type onLine func(string)

func (f onLine) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestLaunchEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := launch.Start(ctx, launch.Command{
		Args: []string{"sh", "-c", "echo asleep >&2; exec sleep 3600"}, Stderr: onLine(func(string) { cancel() }),
	})
	require.ErrorIs(t, err, context.Canceled)

	ctx, cancel = context.WithCancel(t.Context())
	p, err := launch.Start(ctx, launch.Command{Args: os.Args[:1]})
	cancel()
	require.NoError(t, err)
	require.NoError(t, p.Ping(t.Context()), "one that has started outlives the context")
	p.Kill()
	require.Equal(t, sdk.Crashed, sdk.AsError(p.Ping(t.Context())).Kind)
}

func TestAChildLeftBehind(t *testing.T) {
	// setsid keeps the child out of the group that the engine kills.
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("this test needs setsid")
	}
	p, err := launch.Start(t.Context(), launch.Command{Args: []string{"sh", "-c", `sleep 3600 & setsid "$0"`, os.Args[0]}})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	require.ErrorIs(t, p.Orphan(ctx), context.DeadlineExceeded, "the host does not do the engine's duty")
	p.Kill()
	require.NoError(t, start(t).Orphan(t.Context()))
}
