package integration

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPrefillThatIsCutShortIsNoQueue(t *testing.T) {
	t.Parallel()
	const computing = time.Second
	for _, replicas := range []int{1, 2} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			t.Parallel()
			var urls []string
			admitted := make(chan struct{}, 1)
			for range replicas {
				url, _ := mockUpstream(t, func(w http.ResponseWriter, r *http.Request) {
					fmt.Fprint(w, `data: {"choices":[{"delta":{}}],"prompt_progress":{"total":900,"cache":0,"processed":0,"time_ms":0}}`+"\n\n")
					w.(http.Flusher).Flush()
					admitted <- struct{}{}
					<-r.Context().Done()
				})
				urls = append(urls, url)
			}
			s := serveUpstream(t, object{"urls": urls, "kind": "llama-server"}, "")
			hangUp := s.background(t, chatRoute, object{"messages": user("Hi")})
			<-admitted
			id := s.fetch(t, "/v1/requests/live").Get("data.0.id").Str
			time.Sleep(computing)
			hangUp()
			s.record(t, "id="+id)
			row := s.fetch(t, "/v1/requests/"+id)
			require.True(t, row.Get("timings.queue_ms").Exists(), row.Raw)
			require.Greater(t, row.Get("duration_ms").Num-row.Get("timings.queue_ms").Num, computing.Seconds()*1000/2, row.Raw)
		})
	}
}

func TestEmbeddingsThatAreCutShortAreNoQueue(t *testing.T) {
	t.Parallel()
	s := serveEncoders(t)
	s.ok(t, embeddingsRoute, object{"model": "embedder", "input": "a"})
	signal := func(signal syscall.Signal) {
		for _, pid := range s.engines(t) {
			_ = syscall.Kill(pid, signal)
		}
	}
	defer signal(syscall.SIGCONT)
	// The client cannot see when the work begins, so it disconnects later on each attempt.
	for stay := 200 * time.Millisecond; ; stay *= 2 {
		require.Less(t, stay, time.Minute)
		sent := time.Now()
		hangUp := s.background(t, embeddingsRoute, object{"model": "embedder", "input": slices.Repeat([]string{filler(8)}, 512)})
		s.awaitInFlight(t, "embedder", 1)
		id := s.fetch(t, "/v1/requests/live").Get("data.0.id").Str
		time.Sleep(stay)
		// This makes one step long.
		signal(syscall.SIGSTOP)
		stopped := time.Since(sent)
		time.Sleep(stopped)
		hangUp()
		signal(syscall.SIGCONT)
		s.awaitInFlight(t, "embedder", 0)
		if row := s.fetch(t, "/v1/requests/"+id); row.Get("prompt_tokens").Num > 0 {
			require.Less(t, row.Get("timings.queue_ms").Num, stopped.Seconds()*1000, row.Raw)
			return
		}
	}
}
