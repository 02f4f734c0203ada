package integration

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// That is how systemd stops a service by default.
func TestSIGTERMToEveryProcessLosesNothing(t *testing.T) {
	t.Parallel()
	for _, on := range []*setup{onGGML, onEXL} {
		t.Run(on.name, func(t *testing.T) {
			t.Parallel()
			s := on.serveSource(t, tinyFolder(t, on.engine), "context=256")
			stream, engine := s.open(t, completionsRoute, object{"prompt": "1, 2,", "max_tokens": 200}.with(endlessReply)), s.engines(t)[0]
			stream.skipTo(t, "data: ")
			require.NoError(t, syscall.Kill(engine, syscall.SIGTERM))
			require.NoError(t, s.cmd.Process.Signal(syscall.SIGTERM))
			require.Equal(t, "length", stream.rest(t).finish())
			awaitGone(t, []int{engine})
		})
	}
}
