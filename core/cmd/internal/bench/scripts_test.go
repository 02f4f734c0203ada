package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestAgentsKeepTheirConversations(t *testing.T) {
	var rec recorder
	_, err := execute(t.Context(), "--url", rec.serve(t, ""), "--workload", "agents", "--runs", "2")
	require.NoError(t, err)

	byLength, systems, lastMessages := map[int]int{}, map[string]bool{}, map[string]bool{}
	for _, r := range rec.seen {
		messages := r.body.Get("messages").Array()
		byLength[len(messages)]++
		lastMessages[messages[0].Raw+messages[len(messages)-1].Raw] = true
		if len(messages) > 1 {
			systems[messages[0].Raw] = true
		}
		for i := 2; i < len(messages); i += 2 {
			require.JSONEq(t, `{"role": "assistant", "content": "ab"}`, messages[i].Raw)
		}
	}
	require.Equal(t, map[int]int{1: 80, 2: 16, 4: 16, 6: 16, 8: 16, 10: 16, 12: 16}, byLength)
	require.Len(t, systems, 2, "one for each run")
	require.Len(t, lastMessages, len(rec.seen), "a request was repeated")
}

func TestResumeKeepsAFolderOverTheRestartOnly(t *testing.T) {
	url, command, log := fakeCommand(t)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	out, err := execute(t.Context(), "--url", url, "--start", command, "--workload", "resume", "--runs", "2")
	require.NoError(t, err)
	require.Contains(t, out, "resume (seconds to the first token")
	const secondLife = "start\nfound its file\nhealthy\nrequest 000000\nreplied ab\nstop\n"
	require.Equal(t, strings.Repeat(oneLife+secondLife, 2), log())
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)
}

func serveBodies(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, body gjson.Result)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		handle(w, r, gjson.ParseBytes(data))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func sendText(w http.ResponseWriter) {
	fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"a"}}]}`+"\n\n")
	_ = http.NewResponseController(w).Flush()
}

func TestLongPromptReportsAPauseThatOutlastsIt(t *testing.T) {
	const prefill, stall = 20 * time.Millisecond, 200 * time.Millisecond
	var streams, streamsAtArrival atomic.Int64
	var stalled atomic.Bool
	url := serveBodies(t, func(w http.ResponseWriter, r *http.Request, body gjson.Result) {
		if tokens := body.Get("max_tokens").Int(); tokens < settledChunks {
			streamsAtArrival.Store(streams.Load())
			stalled.Store(true)
			for stalled.Load() {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(prefill)
			answer(w, tokens)
			return
		}
		for streams.Add(1); r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			if stalled.Swap(false) {
				time.Sleep(2 * stall)
			}
			sendText(w)
		}
	})
	out, err := execute(t.Context(), "--url", url, "--workload", "long-prompt", "--runs", "1", "--json")
	require.NoError(t, err)
	require.EqualValues(t, 4, streamsAtArrival.Load())
	require.JSONEq(t, `["ms of the longest pause", "seconds to the first token"]`, gjson.Get(out, "#.unit").Raw)
	require.GreaterOrEqual(t, gjson.Get(out, "0.servers.0.median").Num, float64(stall.Milliseconds()))
	require.GreaterOrEqual(t, gjson.Get(out, "1.servers.0.median").Num, prefill.Seconds())
}

func TestLongPromptNeedsItsStreams(t *testing.T) {
	var rec recorder
	_, err := execute(t.Context(), "--url", rec.serve(t, ""), "--workload", "long-prompt")
	require.ErrorContains(t, err, "ended before the long prompt was answered")
}

func TestIdleChatsAreCachedBetweenTheStreams(t *testing.T) {
	var rec recorder
	selected, err := selectWorkloads([]string{"idle-chats"})
	require.NoError(t, err)
	r, err := target{url: rec.serve(t, "")}.decodeBesideIdle(t.Context(), selected[0].tagged(0))
	require.NoError(t, err)

	var order string
	for _, got := range rec.seen {
		require.Len(t, got.body.Get("messages").Array(), 1)
		order += got.body.Get("messages.0.content").Str[:1]
	}
	require.Equal(t, "0"+"2345678"+"1"+"2345678", order)
	output, _ := r.total("completion_tokens", "")
	require.Equal(t, 7.0, output)
	require.Equal(t, 0.8, run{emptyRate: 50, idleRate: 40}.value(shareOfEmpty))
}

func TestAShorterPauseWins(t *testing.T) {
	runs := [][]run{{{pause: time.Second}}, {{pause: 3 * time.Second}}}
	require.Equal(t, 3.0, summarize("w", longestPause, make([]target, 2), runs).RatioToBest)
}
