//go:build full

package integration

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestDashboardUnderStrain(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	keyless := serveIn(t, t.TempDir(), thinkingModel("gauged", b.folder)+thinkingModel("plain", t.TempDir()))
	// This one begins with the first release's rows, and has room for one model.
	old := writeFile(t, filepath.Join(t.TempDir(), "history.db"), readFile(t, historyFixture()))
	shared := serveIn(t, filepath.Dir(old), thinkingModel("gauged", b.folder)+thinkingModel("other", b.folder)+fmt.Sprintf(`
max_loaded = 1
model "remote" {
  engine = "upstream"
  options {
    urls  = [%q]
    model = "gauged"
  }
}
key "root" {
  secret = "root"
  admin  = true
}
key "ann" { secret = "ann" }
key "bob" {
  secret      = "bob"
  priority    = "low"
  max_running = 1
}`, keyless.url))
	b.run(t, "test_dashboard_full.py", keyless, "TACHO_TEST_SHARED_URL="+shared.url)
}
