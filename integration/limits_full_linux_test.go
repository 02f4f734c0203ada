//go:build full

package integration

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The waits are minutes long, so they all run together.
func TestSilentClientsLoseTheirConnections(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, scriptedModel(t)+`key "k" { secret = "s" }`)
	post := func(route, key string, length int) string {
		return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nX-Api-Key: %s\r\nContent-Length: %d\r\n\r\n", route, key, length)
	}
	vast := `{"messages":[{"role":"user","content":"` + strings.Repeat("a", 30<<20) + `"}]}`
	unread := s.begin(t, post("/apply-template", "s", len(vast))+vast)
	for want, connection := range map[string]*bufio.Reader{
		"200 OK":                         s.begin(t, "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		"the request body was cut short": s.begin(t, post(chatRoute, "s", 100)+"{"),
		"":                               s.begin(t, post(chatRoute, "wrong", 100)+"{"),
	} {
		reply, err := io.ReadAll(connection)
		require.NoError(t, err, want)
		require.Contains(t, string(reply), want)
	}
	status, err := unread.ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, status, "200 OK")
	n, _ := io.Copy(io.Discard, unread)
	require.Less(t, n, int64(30<<20), "the server gave up on the reply")
}
