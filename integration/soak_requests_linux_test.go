package integration

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func engineOf(model string) string { return strings.Split(model, "-")[0] }

func completions() dialect { return dialects()[1] }

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// request sends one of a random kind, and checks what comes back.
func (s *soak) request(t *testing.T, random *rand.Rand) {
	model := pick(random, steadyModels)
	if n := random.IntN(1000); n < 250 {
		// A few ask for the other victim, and so force a swap.
		model = victimModels[(int(s.victim.Load())+max(1-n/3, 0))%2]
	}
	d, common := pick(random, dialects()), object{"model": model, "stream": random.IntN(2) == 0}
	key := pick(random, soakKeys)
	// Prompts share their beginnings, and the constraint makes each reply name its own request.
	mark := fmt.Sprintf("jar %d", random.Uint32())
	marked := d.body(filler(1+random.IntN(7)) + "\n" + mark).with(common).with(object{"regex_pattern": mark})
	switch kind := random.IntN(100); {
	case kind < 50:
		if a := s.post(t, d.route, marked, key...); s.answered(t, model, a) {
			require.Equal(t, mark, textOf(a), a.text)
			s.recordReply(t, d, a)
		}
	case kind < 75:
		known := random.IntN(knownPrompts)
		if a := s.post(t, completionsRoute, knownPrompt(known).with(common), key...); s.answered(t, model, a) {
			require.Less(t, distance(s.references[engineOf(model)][known], a), sameContext, a.text)
			s.recordReply(t, completions(), a)
		}
	case kind < 78:
		s.fillContext(t, model, filler(1+random.IntN(7)), key...)
	case kind < 83:
		s.cancelByRoute(t, model, key, pick(random, [][]string{key, asHigh}))
	case kind < 90:
		s.hangUp(t, d.route, marked.with(object{"regex_pattern": nil, "ignore_eos": true}), time.Duration(random.IntN(100))*time.Millisecond, key)
	case kind < 92:
		s.stallReader(t, model, random.IntN(2) == 0)
	case kind < 96:
		a := s.post(t, chatRoute, say(filler(30)).with(common))
		if a.last("error.code").Str == "context_length_exceeded" {
			s.count("refused")
		} else {
			require.False(t, s.answered(t, model, a), a.text)
		}
	default:
		a := s.post(t, d.route, marked.with(object{"temperature": "hot"}))
		require.Equal(t, http.StatusBadRequest, a.status, a.text)
		s.count("refused")
	}
}

// answered reports a whole reply. Only a victim may fail instead, and only by crashing or being unavailable.
func (s *soak) answered(t *testing.T, model string, a apiReply) bool {
	t.Helper()
	failure := slices.Concat(a.all("error"), a.all("response.error"))
	if len(failure) == 0 {
		require.Equal(t, http.StatusOK, a.status, a.text)
		require.Len(t, a.all("timings"), 1, "the reply has no end: %s", a.text)
		s.count("answered")
		return true
	}
	require.Contains(t, victimModels, model, a.text)
	require.Contains(t, []int{200, 500, 503, 529}, a.status, a.text)
	require.NotEmpty(t, failure[0].Get("type").Str+failure[0].Get("code").Str, a.text)
	require.Regexp(t, "the engine's process ended|is not available: its engine crashed", failure[0].Get("message").Str)
	s.count("failed by a fault")
	return false
}

// textOf joins a reply in any dialect.
func textOf(a apiReply) (text string) {
	for _, event := range a.events {
		if event.Get("type").Str == "response.output_text.delta" {
			text += event.Get("delta").Str
		}
		text += event.Get("output.0.content.0.text").Str + event.Get("delta.text").Str + event.Get("content.0.text").Str + event.Get("content").Str
	}
	return text + a.content(0)
}

const (
	knownPrompts = 12
	// sameContext is the most that batching moves a log probability. A prompt that differs in one word moves it more.
	sameContext = 0.05
)

// knownPrompt differs from the other known prompts only early on, so its reply shows whose cells the engine read.
func knownPrompt(n int) object {
	return object{
		"prompt":     fmt.Sprint(filler(1+n%3), strings.Repeat([]string{" red", " blue", " green", " black"}[n/3], 24), " jam"),
		"max_tokens": 4, "temperature": 0, "logprobs": 20, "ignore_eos": true, "stream_options": object{"include_usage": true},
	}
}

// distance compares two replies' first distributions, by the tokens that they share. It is infinite if those are few.
func distance(a, b apiReply) (most float64) {
	const first = "choices.0.logprobs.content.0.top_logprobs"
	shared := 0
	for _, token := range a.all(first)[0].Array() {
		if same := b.all(first)[0].Get("#(id==" + token.Get("id").Raw + ").logprob"); same.Exists() {
			shared, most = shared+1, max(most, math.Abs(same.Num-token.Get("logprob").Num))
		}
	}
	if shared < 10 {
		return math.Inf(1)
	}
	return most
}

func (s *soak) learnReferences(t *testing.T) {
	for _, model := range steadyModels {
		var replies []apiReply
		for n := range knownPrompts {
			a := s.ok(t, completionsRoute, knownPrompt(n).with(object{"model": model, "cache_prompt": false}))
			for _, other := range replies {
				require.Greater(t, distance(other, a), 2*sameContext, "the check could not tell these prompts apart")
			}
			replies = append(replies, a)
		}
		s.references[engineOf(model)] = replies
	}
}

// fillContext needs every cell of the model's KV pool.
func (s *soak) fillContext(t *testing.T, model, prompt string, key ...string) {
	a := s.post(t, completionsRoute, object{"model": model, "prompt": prompt, "ignore_eos": true, "max_tokens": -1}, key...)
	if s.answered(t, model, a) {
		require.GreaterOrEqual(t, a.count(t, "usage.total_tokens"), soakContext)
		s.recordReply(t, completions(), a)
	}
}

func (s *soak) hangUp(t *testing.T, route string, body object, after time.Duration, key []string) {
	ctx, cancel := context.WithTimeout(t.Context(), after)
	defer cancel()
	if response, err := s.send(ctx, http.MethodPost, route, body, key...); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
	s.count("hung up")
}

// cancelByRoute has a long stream cancelled, which may end by itself first.
func (s *soak) cancelByRoute(t *testing.T, model string, owner, canceller []string) {
	response, err := s.send(t.Context(), http.MethodPost, completionsRoute, endless.with(object{"model": model, "stream": true}), owner...)
	require.NoError(t, err)
	defer response.Body.Close()
	id := response.Header.Get("X-Request-Id")
	status := s.post(t, "/v1/requests/"+id+"/cancel", "", canceller...).status
	require.Contains(t, []int{http.StatusOK, http.StatusNotFound}, status)
	if a := read(t, response, response.Body); !strings.Contains(a.last("error.message").Str, "was cancelled by") {
		s.answered(t, model, a)
		return
	}
	require.Equal(t, http.StatusOK, status)
	s.count("cancelled by the route")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelled = append(s.cancelled, id)
}

// stallReader leaves a large stream unread behind a small window, and then reads it or walks away.
func (s *soak) stallReader(t *testing.T, model string, resumes bool) {
	dialer := net.Dialer{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10)
			// With loopback's own segments the server's buffer takes 3 MB, and with these 200 KB.
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1024)
		})
	}}
	narrow := &server{url: s.url, client: &http.Client{Timeout: waitLimit, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}}
	response, err := narrow.send(t.Context(), http.MethodPost, completionsRoute, object{
		"model": model, "prompt": "a", "stream": true, "logprobs": 100, "max_tokens": 50, "ignore_eos": true,
		"stream_options": object{"include_usage": true},
	}, asHigh...)
	require.NoError(t, err)
	defer response.Body.Close()
	time.Sleep(2 * time.Second)
	if s.count("stalled"); resumes {
		if a := read(t, response, response.Body); s.answered(t, model, a) {
			require.Equal(t, 50, a.count(t, "timings.predicted_n"))
			require.Greater(t, len(a.text), 400<<10, "the buffers could have held the reply")
			s.recordReply(t, completions(), a)
		}
	}
}
