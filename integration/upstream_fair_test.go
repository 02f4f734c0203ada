package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const floodAndChatKeys = `key "flood" { secret = "key-flood" }` + "\n" + `key "chat" { secret = "key-chat" }` + "\n"

// floodAs sends that many requests, and returns a function that disconnects them.
func (s *server) floodAs(t *testing.T, key string, requests int, body object) context.CancelFunc {
	ctx, cancel := context.WithCancel(t.Context())
	for range requests {
		go func() {
			if response, err := s.send(ctx, http.MethodPost, completionsRoute, body, "X-Api-Key", key); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
			}
		}()
	}
	return cancel
}

func (s *server) awaitLiveOf(t *testing.T, key string, n int) {
	s.until(t, fmt.Sprint(n, " requests of ", key), func() bool {
		return int(s.fetch(t, "/v1/requests/live", "X-Api-Key", key).Get("data.#").Int()) == n
	})
}

// gatedUpstream is an upstream at which each request waits until the test lets one end. Other routes go to behind.
type gatedUpstream struct {
	url     string
	pass    chan struct{}
	mu      sync.Mutex
	prompts []string
}

func newGatedUpstream(t *testing.T, behind http.HandlerFunc) *gatedUpstream {
	u := &gatedUpstream{pass: make(chan struct{})}
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == completionsRoute {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			u.mu.Lock()
			u.prompts = append(u.prompts, gjson.GetBytes(body, "prompt").Str)
			u.mu.Unlock()
			select {
			case <-u.pass:
			case <-r.Context().Done():
				return
			}
		}
		behind(w, r)
	}))
	t.Cleanup(mock.Close)
	u.url = mock.URL
	return u
}

// await returns the prompts so far, once there are that many.
func (u *gatedUpstream) await(t *testing.T, s *server, n int) (prompts []string) {
	s.until(t, fmt.Sprint(n, " requests at the upstream"), func() bool {
		u.mu.Lock()
		defer u.mu.Unlock()
		prompts = u.prompts
		return len(prompts) >= n
	})
	return prompts
}

func TestAFloodOnLlamaServerHoldsUpNoOtherKey(t *testing.T) {
	t.Parallel()
	const flood = 40
	s := serveUpstream(t, object{"urls": []string{serveLlama(t, ggufFile(t), "-c", "512", "-np", "2").url}}, floodAndChatKeys)
	stop := s.floodAs(t, "key-flood", flood, object{"prompt": "1, 2, 3,", "max_tokens": 40, "ignore_eos": true})
	defer stop()
	ended := func() int { return strings.Count(s.log(), "key=flood") }
	s.until(t, "the flood is under way", func() bool { return ended() > 0 })

	before := ended()
	reply := s.ok(t, completionsRoute, object{"prompt": "Hello", "max_tokens": 1, "explain": true}, "X-Api-Key", "key-chat")
	s.await(t, "key=chat")
	log, _, _ := strings.Cut(s.log(), "key=chat")
	// It needs one to end. The rest allows for those that end while it is on its way, and beside it.
	require.Less(t, strings.Count(log, "key=flood")-before, flood/4)
	require.Less(t, reply.last("explain.busy_ms").Num, reply.last("timings.queue_ms").Num)
	require.Contains(t, s.log(), "busy_ms=")
	require.NotContains(t, s.log(), "impossible figures")
}

func TestEachReplicaIsKeptFull(t *testing.T) {
	t.Parallel()
	// A llama-server that reports no slots counts as down.
	replica := func(slots *atomic.Int32) *gatedUpstream {
		return newGatedUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case slots.Load() == 0:
				w.WriteHeader(http.StatusServiceUnavailable)
			case r.URL.Path == completionsRoute:
				sendEnding(w, "stop", "null")
			default:
				fmt.Fprintf(w, `{"data":[{"id":"m","owned_by":"llamacpp"}],"total_slots":%d}`, slots.Load())
			}
		})
	}
	var firstSlots, lateSlots atomic.Int32
	firstSlots.Store(2)
	first, late := replica(&firstSlots), replica(&lateSlots)
	s := serveUpstream(t, object{"urls": []string{first.url, late.url}}, floodAndChatKeys)
	defer s.floodAs(t, "key-flood", 10, object{"prompt": "early"})()
	first.await(t, s, 2)
	s.awaitLiveOf(t, "key-flood", 10)

	lateSlots.Store(3)
	s.await(t, "an upstream is up")
	defer s.floodAs(t, "key-flood", 5, object{"prompt": "late"})()
	late.await(t, s, 3)
	require.Len(t, first.await(t, s, 2), 2)

	firstSlots.Store(6)
	require.Len(t, first.await(t, s, 6), 6)
	require.Len(t, late.await(t, s, 3), 3)
}

func TestSlotsAndPrioritiesOnAnotherServer(t *testing.T) {
	t.Parallel()
	bodies := make(chan gjson.Result, 100)
	respond := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != completionsRoute {
			fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		bodies <- gjson.ParseBytes(body)
		sendDeltas(w, `"content":"a"`, `"content":"b"`)
		sendEnding(w, "stop", `{"prompt_tokens":9,"completion_tokens":2}`)
	}
	t.Run("by default nothing is held back or added", func(t *testing.T) {
		u := newGatedUpstream(t, respond)
		s := serveConfig(t, fmt.Sprintf("%smodel \"smol\" {\nengine = \"upstream\"\nparallel = 1\noptions { urls = [%q] }\n}", floodAndChatKeys, u.url))
		stop := s.floodAs(t, "key-flood", 20, object{"prompt": "flood"})
		u.await(t, s, 20)
		stop()
		s.awaitCount(t, "outcome=cancelled", 20)
		close(u.pass)
		for tier, want := range map[string]string{"flex": `{"service_tier":"flex","user":"ann"}`, "priority": `{"user":"ann"}`} {
			s.ok(t, completionsRoute, object{"prompt": "a", "priority": -5, "service_tier": tier, "user": "ann"}, "X-Api-Key", "key-chat")
			require.Equal(t, want, (<-bodies).Get("{priority,service_tier,user}").Raw)
		}
	})
	t.Run("with the options", func(t *testing.T) {
		u := newGatedUpstream(t, respond)
		s := serveUpstream(t, object{"urls": []string{u.url}, "slots": 1, "priority": "lower-first"},
			`key "chat" { secret = "key-chat" }`+"\nkey \"flood\" {\nsecret = \"key-flood\"\npriority = \"low\"\n}")
		defer s.floodAs(t, "key-flood", 20, object{"prompt": "flood", "priority": -5})()
		u.await(t, s, 1)
		s.awaitLiveOf(t, "key-flood", 20)
		defer s.floodAs(t, "key-chat", 1, object{"prompt": "chat"})()
		s.awaitLiveOf(t, "key-chat", 1)
		// A live request may still be on its way to the engine, so it gets a few turns.
		for turns := 1; !strings.Contains(s.log(), "key=chat"); turns++ {
			require.Less(t, turns, 10)
			u.pass <- struct{}{}
			body := <-bodies
			require.Equal(t, map[string]string{"flood": "100", "chat": "0"}[body.Get("prompt").Str], body.Get("priority").Raw)
			s.awaitCount(t, "outcome=ok", turns)
		}
		record := s.record(t, "key=chat")
		require.Equal(t, "proxy", record["source"])
		require.Positive(t, number(t, record["busy_ms"]))
		require.GreaterOrEqual(t, number(t, record["queue_ms"]), number(t, record["busy_ms"]))
	})
}
