package bench

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDecodingLastsUntilTheFinish(t *testing.T) {
	const silence = 50 * time.Millisecond
	decode := func(texts ...string) time.Duration {
		stream, server := io.Pipe()
		go func() {
			for _, text := range texts {
				fmt.Fprintf(server, `data: {"choices":[{"delta":{"content":%q},"finish_reason":null}]}`+"\n", text)
			}
			time.Sleep(silence)
			fmt.Fprint(server, `data: {"choices":[{"delta":{},"finish_reason":"length"}]}`+"\ndata: [DONE]\n")
		}()
		got, err := readStream(stream, time.Now(), nil)
		require.NoError(t, err)
		return got.decode
	}
	require.GreaterOrEqual(t, decode("a", "b"), silence)
	require.Zero(t, decode("a"), "one piece may hold any number of tokens")
}
