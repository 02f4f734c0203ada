package backendtest

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tacho/tacho/sdk"
)

// engineVariable tells the test's binary that it is the engine.
const engineVariable = "TACHO_BACKENDTEST_ENGINE"

// Test checks a plugin, with a subtest for each check:
//
//	func TestConformance(t *testing.T) {
//		backendtest.Test(t, plugin, backendtest.Config{})
//	}
//
// The engine's process is the test's own binary, which runs the calling test as far as this call and serves the
// plugin there. So call it once in a test, and print nothing before it.
func Test(t *testing.T, p sdk.Plugin, c Config) {
	t.Helper()
	if os.Getenv(engineVariable) != "" {
		sdk.Serve(p)
		os.Exit(0)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	onlyThisTest := "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	// The engine runs no cleanups, so its temporary files go where this test's do.
	c.Env = append([]string{engineVariable + "=1", "TMPDIR=" + t.TempDir()}, c.Env...)
	err = Run(t.Context(), []string{self, onlyThisTest}, c, func(o Outcome) {
		t.Run(o.Check, func(t *testing.T) {
			switch o.Status {
			case Fail:
				t.Error(o.Detail)
			case Skip:
				t.Skip(o.Detail)
			}
		})
	})
	if err != nil {
		t.Error(err)
	}
}
