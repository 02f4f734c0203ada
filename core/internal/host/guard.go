package host

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

const (
	inspectTimeout = time.Minute
	maxErrorBytes  = 4 << 10
	// maxTokens is past any model's context or vocabulary.
	maxTokens = 1 << 24
	maxBytes  = 1 << 50
)

// guard stands between the server and one engine's process, and believes nothing that cannot be true.
// Impossible figures become unknown, an answer that is malformed becomes an Internal error, and
// a process that hangs is killed, for its supervisor to restart. docs/reference/protocol.md lists the limits.
type guard struct {
	// log names the engine.
	log            hclog.Logger
	logged, faults *ration
	kill           func()

	// progress counts the answers and events that callers were still waiting for.
	progress atomic.Uint64
	loaded   atomic.Bool
}

func newGuard(log hclog.Logger) *guard {
	return &guard{
		log:    log,
		logged: newRation(log, loggedPerMinute, "the engine floods the log; its lines are dropped for up to a minute"),
		faults: newRation(log, faultsPerMinute, "the engine has more faults; they go unlogged for up to a minute"),
	}
}

func (g *guard) warn(message string, fields ...any) {
	if g.faults.spend(1) {
		g.log.Warn(message, fields...)
	}
}

func (g *guard) plugin(inner sdk.Plugin) sdk.Plugin {
	p := inner
	p.Inspect = func(ctx context.Context, spec sdk.ModelSpec) (sdk.Info, error) {
		bounded, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		info, err := inner.Inspect(bounded, spec)
		if errors.Is(err, context.DeadlineExceeded) {
			g.warn("the engine did not inspect the model in time")
			return sdk.Info{}, sdk.Errorf(sdk.Unavailable, "the engine did not inspect the model in time")
		} else if err != nil {
			return sdk.Info{}, shorten(err)
		}
		return withInfill(info), checkInfo(info)
	}
	p.Prepare = func(ctx context.Context, r sdk.OpenRequest) error {
		defer g.watchLoad(ctx, "Prepare", &r).stop()
		return shorten(inner.Prepare(ctx, r))
	}
	p.Open = func(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
		defer g.watchLoad(ctx, "Open", &r).stop()
		opened, err := inner.Open(ctx, r)
		if err != nil {
			return nil, shorten(err)
		}
		if err := checkInfo(opened.Info()); err != nil {
			return nil, err
		}
		g.loaded.Store(true)
		return newBackend(opened.(fullBackend), g), nil
	}
	return p
}

// watchLoad takes each stage that the engine reports to r as a sign of life.
func (g *guard) watchLoad(ctx context.Context, call string, r *sdk.OpenRequest) *watch {
	w, report := g.watch(ctx, "call", call), r.Progress
	r.Progress = func(stage string) {
		if w.hear(); report != nil && g.logged.spend(lineCost+len(stage)) {
			report(stage)
		}
	}
	return w
}

// withInfill finds the fill-in-the-middle tokens of an engine that only lists its control tokens.
func withInfill(info sdk.Info) sdk.Info {
	if v := &info.Vocab; v.Infill.Prefix == "" || v.Infill.Suffix == "" {
		v.Infill = sdk.FindInfill(v.Control)
	}
	return info
}

func checkInfo(info sdk.Info) error {
	if sizes := []int{info.Context, info.Parallel, info.Vocab.Size}; slices.Min(sizes) < 0 || slices.Max(sizes) > maxTokens {
		return malformed("a model cannot have a context of %d, %d parallel requests and a vocabulary of %d",
			info.Context, info.Parallel, info.Vocab.Size)
	}
	return checkBytes(info.RAM, info.VRAM, sdk.Some(info.Weights.Bytes))
}

func checkBytes(sizes ...sdk.Opt[int64]) error {
	for _, size := range sizes {
		if n := size.Or(0); n < 0 || n > maxBytes {
			return malformed("no memory has %d bytes", n)
		}
	}
	return nil
}

func checkStats(s sdk.Stats) error {
	if s.KVUsed < 0 || s.KVUsed > s.KVCapacity || s.KVCapacity > math.MaxInt32 {
		return malformed("%d tokens cannot be in a cache of %d", s.KVUsed, s.KVCapacity)
	} else if s.VRAMFree.Or(0) > s.VRAMTotal.Or(math.MaxInt64) {
		return malformed("%v bytes of VRAM cannot be free of %v", s.VRAMFree, s.VRAMTotal)
	}
	return checkBytes(s.RAM, sdk.Some(s.CacheRAM), s.VRAM, s.VRAMFree, s.VRAMTotal)
}

func malformed(format string, args ...any) error {
	return sdk.Errorf(sdk.Internal, "the engine broke the protocol: %s", fmt.Sprintf(format, args...))
}

// shorten bounds an engine's error, which goes to the log and to a client.
func shorten(err error) error {
	e, ok := errors.AsType[*sdk.Error](err)
	if !ok || len(e.Message)+len(e.Param) <= maxErrorBytes {
		return err
	}
	cut := func(s string) string { return strings.ToValidUTF8(s[:min(len(s), maxErrorBytes)], "") }
	short := *e
	short.Message, short.Param = cut(e.Message), cut(e.Param)
	return &short
}

// blame names the engine in the log if the error is its own fault.
func (g *guard) blame(err error, fields ...any) error {
	err = shorten(err)
	if e, ok := errors.AsType[*sdk.Error](err); ok && e.Kind == sdk.Internal {
		g.warn("the engine failed a call", append(fields, "error", hclog.Quote(e.Message))...)
	}
	return err
}
