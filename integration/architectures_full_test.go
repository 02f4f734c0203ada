//go:build full

package integration

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryArchitecture(t *testing.T) {
	t.Parallel()
	var refused atomic.Int32
	for name := range strings.FieldsSeq(runRandomModel(t)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, err := startComparison(t, name)
			if err != nil {
				refused.Add(1)
				t.Skip(err)
			}
			c.run(t)
		})
	}
	t.Cleanup(func() {
		require.LessOrEqual(t, refused.Load(), int32(4), "llama-server refuses only the diffusion models")
	})
}
