package pooltest

import (
	"context"
	"io"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/launch"
)

// GenerateFunc is [sdk.Backend.Generate].
type GenerateFunc func(context.Context, *sdk.Request, func(sdk.Event) error) (sdk.Result, error)

// NewWithGenerate is [New] with generate in place of the engines' scripts. A script always admits its request and counts
// its tokens, so this is for a test of an engine that refuses a request, cannot count, or reports chosen figures.
func NewWithGenerate(t testing.TB, hcl string, engines Engines, generate GenerateFunc) *Fixture {
	t.Helper()
	f := &Fixture{Metrics: report.NewMetrics(), t: t, dir: t.TempDir(), engines: engines}
	f.Log = hclog.New(&hclog.LoggerOptions{Output: &f.output, Level: hclog.Debug, DisableTime: true})
	f.Config = f.LoadConfig(hcl)
	spawn := func(ctx context.Context, name string, command launch.Command) (sdk.Plugin, host.Child, error) {
		plugin, child, err := engines.spawn(ctx, name, command)
		plugin.Open = func(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
			p := child.(*process)
			_, err := p.open(ctx, r)
			return generator{p, generate}, err
		}
		return plugin, child, err
	}
	f.Pool = pool.NewWithSpawn(f.Config, hub.New(f.Log, io.Discard), f.Metrics, f.Log, spawn)
	t.Cleanup(f.Pool.Close)
	return f
}

type generator struct {
	*process
	generate GenerateFunc
}

func (g generator) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	return call(ctx, g.process, func(ctx context.Context) (sdk.Result, error) { return g.generate(ctx, r, emit) })
}
