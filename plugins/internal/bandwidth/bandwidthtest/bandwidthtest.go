// Package bandwidthtest lets a test set the CPU's measured bandwidth, since a busy machine gives no measurement. See
// [Replace].
package bandwidthtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Replace sets the outcome of the one measurement that has been tried for an engine's folder.
func Replace(t testing.TB, dir string, speed int64) {
	t.Helper()
	kept, _ := filepath.Glob(filepath.Join(dir, "bandwidth", "*"))
	require.Len(t, kept, 1)
	history := fmt.Appendf(nil, `{"bytes_per_second": [%d], "last": %q}`, speed, time.Now().Format(time.RFC3339))
	require.NoError(t, os.WriteFile(kept[0], history, 0o600))
}
