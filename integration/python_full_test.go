//go:build full

package integration

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPythonSDKs(t *testing.T) { onEach(t, testPythonSDKs) }

func testPythonSDKs(t *testing.T, on *setup) {
	s := on.serve(t, "context=512")
	forcing, err := json.Marshal(repetitive(t, s))
	require.NoError(t, err)
	pytest(t, virtualEnv(t, "sdks", "requirements.txt"), "test_sdks.py", "TACHO_TEST_URL="+s.url, "TACHO_TEST_REPETITIVE="+string(forcing))
}
