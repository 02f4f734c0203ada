package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// chatRoute is a dialect's way to ask for a chat.
type chatRoute struct {
	path string
	// input has a %q for the user's message, and textPath finds the text in an event of a stream.
	input, textPath string
}

const userMessage = `"messages":[{"role":"user","content":%q}]`

var chatRoutes = map[string]chatRoute{
	"openai":    {"/v1/chat/completions", userMessage, "choices.0.delta.content"},
	"anthropic": {"/v1/messages", userMessage, "delta.text"},
	"responses": {"/v1/responses", `"input":%q`, "delta"},
	"ollama":    {"/api/chat", userMessage, "message.content"},
}

func (r chatRoute) request(key, message string, stream bool) string {
	return fmt.Sprintf("POST %s\nX-Api-Key: %s\n\n{\"model\":\"chat\",\"stream\":%t,"+r.input+"}", r.path, key, stream, message)
}

// text joins the text of a stream's events.
func (r chatRoute) text(stream string) (text string) {
	for line := range strings.Lines(stream) {
		if data := strings.TrimPrefix(line, "data: "); strings.HasPrefix(data, "{") {
			text += gjson.Get(data, r.textPath).Str
		}
	}
	return text
}

const threeKeys = `
key "root" {
  secret = "root"
  admin  = true
}
key "ann" { secret = "ann" }
key "bob" { secret = "bob" }
`

// onEachRoute runs a test on a new server with [threeKeys], for each dialect.
func onEachRoute(t *testing.T, test func(*testing.T, *server, chatRoute)) {
	for name, route := range chatRoutes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, newServer(t, threeKeys), route) })
		})
	}
}

// query returns a part of what an admin gets from a route, as JSON.
func (s *server) query(route, path string) string {
	status, body := s.fetch("GET " + route + "\nX-Api-Key: root")
	require.Equal(s.t, http.StatusOK, status, body)
	return gjson.Get(body, path).Raw
}

func TestConcurrentStreamsStayApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each, tokens = 6, 20
		s := newServer(t, threeKeys)
		s.engine.setScript(strings.Repeat("text echo\n", tokens))
		var clients sync.WaitGroup
		for name, route := range chatRoutes {
			for i := range each {
				clients.Go(func() {
					message := fmt.Sprint(name, i, " ")
					status, stream := s.fetch(route.request([]string{"ann", "bob"}[i%2], message, true))
					assert.Equal(t, http.StatusOK, status)
					assert.Equal(t, strings.Repeat(message, tokens), route.text(stream))
				})
			}
		}
		// Every stream is in the middle of its reply now, and the routes that report on them read their state.
		time.Sleep(loadTime + prefillTime + tokens/2*tokenTime)
		total := each * len(chatRoutes)
		assert.Equal(t, fmt.Sprint(total), s.query("/v1/requests/live", "data.#"))
		assert.Equal(t, fmt.Sprint(total), s.query("/admin/models", "data.0.requests"))
		clients.Wait()
		assert.Equal(t, "0", s.query("/v1/requests/live", "data.#"))
		assert.Equal(t, fmt.Sprint(total), s.query("/v1/requests?outcome=ok", "data.#"))
	})
}

func TestAClientThatLeavesCancelsItsRequest(t *testing.T) {
	onEachRoute(t, func(t *testing.T, s *server, route chatRoute) {
		s.engine.setScript("text echo\nhang")
		for _, stream := range []bool{true, false} {
			ctx, leave := context.WithCancel(t.Context())
			var client sync.WaitGroup
			client.Go(func() {
				response, err := s.client.Do(s.newRequest(ctx, route.request("ann", "Hi", stream)))
				if err == nil {
					_, err = io.ReadAll(response.Body)
					response.Body.Close()
				}
				assert.ErrorIs(t, err, context.Canceled)
			})
			time.Sleep(time.Second)
			assert.Equal(t, 1, s.engine.inFlight())
			leave()
			client.Wait()
			synctest.Wait()
			assert.Zero(t, s.engine.inFlight())
		}
		const row = `{"outcome":"cancelled","completion_tokens":1}`
		assert.Equal(t, "["+row+","+row+"]", s.query("/v1/requests", "data.#.{outcome,completion_tokens}"))
	})
}

func TestCancellingARequest(t *testing.T) {
	onEachRoute(t, func(t *testing.T, s *server, route chatRoute) {
		s.engine.setScript("text echo\nhang")
		for key, by := range map[string]string{"ann": "by a caller with the same key", "root": "by an admin"} {
			response := s.send(route.request("ann", "Hi", true))
			id := response.Header.Get("X-Request-Id")
			cancel := "POST /v1/requests/" + id + "/cancel\nX-Api-Key: "
			time.Sleep(time.Second)
			assert.Equal(t, `[{"id":"`+id+`","phase":"decode"}]`, s.query("/v1/requests/live", "data.#.{id,phase}"))

			_, live := s.fetch("GET /v1/requests/live\nX-Api-Key: bob")
			assert.JSONEq(t, `{"object":"list","data":[]}`, live, "another key does not see the request")
			status, _ := s.fetch(cancel + "bob")
			assert.Equal(t, http.StatusNotFound, status)
			assert.Equal(t, 1, s.engine.inFlight())

			_, answer := s.fetch(cancel + key)
			assert.JSONEq(t, `{"id":"`+id+`","cancelled":true}`, answer)
			stream, err := io.ReadAll(response.Body)
			require.NoError(t, errors.Join(err, response.Body.Close()))
			assert.Equal(t, "Hi", route.text(string(stream)))
			lines := strings.Split(strings.TrimSpace(string(stream)), "\n")
			assert.Contains(t, lines[len(lines)-1], "the request was cancelled "+by)
			assert.Equal(t, `"cancelled"`, s.query("/v1/requests/"+id, "outcome"))
		}
	})
}

func TestACancelledWholeReplyIsNotRetried(t *testing.T) {
	onEachRoute(t, func(t *testing.T, s *server, route chatRoute) {
		s.engine.setScript("hang")
		var canceller sync.WaitGroup
		defer canceller.Wait()
		canceller.Go(func() {
			time.Sleep(time.Second)
			s.fetch("POST /v1/requests/" + strings.Trim(s.query("/v1/requests/live", "data.0.id"), `"`) + "/cancel\nX-Api-Key: ann")
		})
		response := s.send(route.request("ann", "Hi", false))
		defer response.Body.Close()
		assert.Equal(t, http.StatusBadRequest, response.StatusCode)
		assert.Equal(t, "false", response.Header.Get("X-Should-Retry"))
	})
}

func TestMaxRunningRefusesOnlyItsOwnKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, route := newServer(t, threeKeys+"key \"one\" {\n secret = \"one\"\n max_running = 1\n}"), chatRoutes["openai"]
		statusFor := func(key string) int {
			status, _ := s.fetch(route.request(key, "Hi", false))
			return status
		}
		s.engine.setScript("text echo\nsleep 10s")
		running := s.send(route.request("one", "Hi", true))
		defer running.Body.Close()
		s.engine.setScript(defaultScript)
		assert.Equal(t, []int{http.StatusTooManyRequests, http.StatusOK}, []int{statusFor("one"), statusFor("ann")})
		_, err := io.ReadAll(running.Body)
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, statusFor("one"))
	})
}

// Each client continues its response the moment that it has it, so a response must be stored before it is sent.
func TestConcurrentChainsOfStoredResponses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chains, turns = 4, 3
		s := newServer(t, threeKeys)
		s.engine.setScript("text echo")
		var clients sync.WaitGroup
		for chain := range chains {
			clients.Go(func() {
				previous := ""
				for range turns {
					status, body := s.fetch(fmt.Sprintf("POST /v1/responses\nX-Api-Key: ann\n\n"+
						`{"model":"chat","stream":%t,"input":"chain %d","previous_response_id":%q}`, chain%2 == 0, chain, previous))
					assert.Equal(t, http.StatusOK, status, body)
					previous = regexp.MustCompile(`"id":"(resp_\w+)"`).FindStringSubmatch(body)[1]
				}
			})
		}
		clients.Wait()
		lengths := map[int]int{}
		for _, r := range s.engine.takeRequests() {
			var texts []string
			for _, m := range r.Chat.Messages {
				texts = append(texts, m.Content[0].Text)
			}
			lengths[len(texts)]++
			assert.Len(t, slices.Compact(texts), 1, "a chain holds only its own turns")
		}
		assert.Equal(t, map[int]int{1: chains, 3: chains, 5: chains}, lengths)
	})
}
