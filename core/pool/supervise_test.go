package pool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBackoff(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: 0, 2: time.Second, 4: 4 * time.Second, 9: time.Minute, 1000: time.Minute} {
		require.Equal(t, want, backoff(failures))
	}
}
