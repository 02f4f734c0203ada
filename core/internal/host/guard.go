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
	// maxTokens is larger than any model's context or vocabulary.
	maxTokens = 1 << 24
	maxBytes  = 1 << 50
)

// guard checks everything that one engine's process sends. Impossible figures become unknown, a malformed answer
// becomes an Internal error, and a process that hangs is killed, so that the pool restarts it.
// docs/reference/protocol.md lists the limits.
type guard struct {
	// log names the engine.
	log            hclog.Logger
	logged, faults *rateLimit
	kill           func()

	// progress counts the answers and events that reached a caller who was still waiting.
	progress atomic.Uint64
	loaded   atomic.Bool
	// refusing is set from when the engine fails a request as Unavailable until it next completes one.
	refusing atomic.Bool
}

func newGuard(log hclog.Logger) *guard {
	return &guard{
		log:    log,
		logged: newRateLimit(log, loggedPerMinute, "the engine floods the log; its lines are dropped for up to a minute"),
		faults: newRateLimit(log, faultsPerMinute, "the engine has more faults; they go unlogged for up to a minute"),
	}
}

func (g *guard) warn(message string, fields ...any) {
	if g.faults.allow(1) {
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

// watchLoad watches a load for silence. Each stage that the engine reports counts as progress.
func (g *guard) watchLoad(ctx context.Context, call string, r *sdk.OpenRequest) *watch {
	w, report := g.watch(ctx, "call", call), r.Progress
	r.Progress = func(stage string) {
		if w.noteProgress(); report != nil && g.logged.allow(lineCost+len(stage)) {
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

// logFault logs err if it is the engine's own fault, and returns it shortened.
func (g *guard) logFault(err error, fields ...any) error {
	err = shorten(err)
	if e, ok := errors.AsType[*sdk.Error](err); ok && e.Kind == sdk.Internal {
		g.warn("the engine failed a call", append(fields, "error", hclog.Quote(e.Message))...)
	}
	return err
}

// recordOutcome keeps refusing up to date after a request to generate, embed or rerank.
func (g *guard) recordOutcome(err error) {
	if err == nil || sdk.AsError(err).Kind == sdk.Unavailable {
		g.refusing.Store(err != nil)
	}
}

// unanswered takes the error of a call that the engine never answered. An engine that has lost its device or its files
// refuses requests as Unavailable for a moment, and then exits. A call that meets that exit is Unavailable too, and
// not a crash.
func (g *guard) unanswered(err error) error {
	if err != nil && g.refusing.Load() && sdk.AsError(err).Kind == sdk.Crashed {
		return sdk.Errorf(sdk.Unavailable, "the engine's process ended before it had admitted the request")
	}
	return err
}
