package engine

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

func TestALoadLeavesNoTeamOfThreads(t *testing.T) {
	const team = 64
	threads := func() int {
		all, err := os.ReadDir("/proc/self/task")
		require.NoError(t, err)
		return len(all)
	}
	path, before := testmodel.Llama(t), threads()
	_, err := openSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Options: sdk.Values{"threads": team, "stock_kernels": true}})
	require.NoError(t, err)
	require.Eventually(t, func() bool { return threads() < before+team/2 }, 10*time.Second, 10*time.Millisecond)
}
