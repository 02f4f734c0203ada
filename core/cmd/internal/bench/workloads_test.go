package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyEqualSystemPromptsAreShared(t *testing.T) {
	for _, w := range workloads {
		requests := w.tagged(999_995)
		firstBytes := map[byte]bool{}
		for _, r := range requests {
			firstBytes[(r.system + r.user)[0]] = true
		}
		if w.name != "shared-prefix" && w.name != "agents" {
			require.Len(t, firstBytes, len(requests), w.name)
			continue
		}
		for _, r := range requests {
			require.Equal(t, requests[0].system, r.system, w.name)
		}
	}
}

// Figures can be compared over time only while the prompts stay the same.
func TestPassageIsFixed(t *testing.T) {
	require.Equal(t, "Before the market opened, the village doctor repaired the wooden boats beside the railway station. At dawn,", passage(1, 20))
}

func TestRequestsWaitForTheirTime(t *testing.T) {
	var rec recorder
	const at = 50 * time.Millisecond
	r, err := target{url: rec.serve(t, "")}.load(t.Context(), []request{{maxTokens: 1}, {at: at, maxTokens: 2}})
	require.NoError(t, err)
	require.GreaterOrEqual(t, r.elapsed, at+r.replies[1].elapsed)
}
