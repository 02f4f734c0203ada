// Package pooltest gives tests a real [pool.Pool] whose engines are fakes in the test's own process. The guard that
// checks a real engine's answers checks theirs too. Nothing here starts a program or opens a socket, so it also works
// inside [testing/synctest.Test].
//
// Start at [New], then see [Engine] for what a fake does and [Step] for how to script a reply. pooltest_test.go has
// examples.
package pooltest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/host"
	"github.com/tacho/tacho/core/internal/hub"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/launch"
)

// Engines holds fake engines, each under the name that a model's engine key gives.
type Engines map[string]*Engine

// Fixture is a pool and what it was made with.
type Fixture struct {
	Pool    *pool.Pool
	Config  *config.Config
	Metrics *report.Metrics
	// Log writes to [Fixture.Logged].
	Log hclog.Logger

	t       testing.TB
	dir     string
	engines Engines
	output  lockedBuffer
}

// New returns a pool for a config such as
//
//	model "m" { engine = "fake" }
//
// Its data_dir is a temporary folder. The pool is closed when the test ends, and a test that failed prints the log.
func New(t testing.TB, hcl string, engines Engines) *Fixture {
	t.Helper()
	f := &Fixture{Metrics: report.NewMetrics(), t: t, dir: t.TempDir(), engines: engines}
	f.Log = hclog.New(&hclog.LoggerOptions{Output: &f.output, Level: hclog.Debug, DisableTime: true})
	f.Config = f.LoadConfig(hcl)
	f.Pool = pool.NewWithSpawn(f.Config, hub.New(f.Log, io.Discard), f.Metrics, f.Log, engines.spawn)
	t.Cleanup(func() {
		if f.Pool.Close(); t.Failed() {
			t.Log("the log:\n" + f.Logged())
		}
	})
	return f
}

// LoadConfig reads another config for the same engines and data_dir, to pass to [pool.Pool.Reload].
func (f *Fixture) LoadConfig(hcl string) *config.Config {
	f.t.Helper()
	file := filepath.Join(f.dir, "tacho.hcl")
	require.NoError(f.t, os.WriteFile(file, []byte(hcl), 0o600))
	c, err := config.Load(config.Options{
		File: file, Set: []string{"data_dir=" + filepath.Join(f.dir, "data")}, NoModels: true,
		Describe:      func(name string, _ map[string]config.Engine) (sdk.Plugin, error) { return f.engines.describe(name) },
		ChooseEngine:  func(string, string, map[string]config.Engine) string { return "" },
		Inspect:       func(config.Model, map[string]config.Engine) error { return nil },
		CheckTemplate: func(string) error { return nil },
		CheckSource:   func(string, string) error { return nil },
	})
	require.NoError(f.t, err)
	return c
}

// Logged returns all that has been logged so far.
func (f *Fixture) Logged() string { return f.output.String() }

func (engines Engines) describe(name string) (sdk.Plugin, error) {
	e := engines[name]
	if e == nil {
		return sdk.Plugin{}, fmt.Errorf("the test has no fake engine %q", name)
	}
	return sdk.Plugin{Name: name, Version: "fake", Options: e.Options, Params: e.Params, AnyParams: e.AnyParams}, nil
}

func (engines Engines) spawn(_ context.Context, name string, command launch.Command) (sdk.Plugin, host.Child, error) {
	plugin, err := engines.describe(name)
	if err != nil {
		return plugin, nil, err
	}
	p := engines[name].start(command.Env)
	plugin.Inspect, plugin.Prepare, plugin.Open = p.inspect, p.prepare, p.open
	return plugin, p, nil
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
