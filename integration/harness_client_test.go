package integration

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	chatRoute        = "/v1/chat/completions"
	completionsRoute = "/v1/completions"
	responsesRoute   = "/v1/responses"
	messagesRoute    = "/v1/messages"
)

type object map[string]any

// with returns a copy with the keys changed. A nil value removes its key.
func (o object) with(changes object) object {
	changed := maps.Clone(o)
	maps.Copy(changed, changes)
	maps.DeleteFunc(changed, func(_ string, value any) bool { return value == nil })
	return changed
}

// endlessReply turns off drafts and the end token, for a reply that must still be running when a test acts.
var endlessReply = object{"ignore_eos": true, "max_draft": 0}

func user(text string) []object { return []object{{"role": "user", "content": text}} }

func filler(lines int) string {
	var text []string
	for n := 1; n <= lines; n++ {
		text = append(text, fmt.Sprintf("Shelf %d holds %d jars of plum jam.", n, n))
	}
	return strings.Join(text, "\n")
}

// apiReply is an HTTP reply as it came over the wire.
type apiReply struct {
	status int
	header http.Header
	text   string
	// events holds the JSON of each data line, or the whole body if it is not a stream.
	events []gjson.Result
}

// send makes a request. A string body is sent unchanged, and any other as JSON. Headers are pairs of name and value.
func (s *server) send(ctx context.Context, method, route string, body any, headers ...string) (*http.Response, error) {
	text, ok := body.(string)
	if !ok {
		data, err := json.Marshal(body)
		if text = string(data); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+route, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	return cmp.Or(s.client, http.DefaultClient).Do(request)
}

func (s *server) do(t *testing.T, method, route string, body any, headers ...string) apiReply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	response, err := s.send(ctx, method, route, body, headers...)
	require.NoError(t, err)
	defer response.Body.Close()
	return read(t, response, response.Body)
}

func read(t *testing.T, response *http.Response, body io.Reader) apiReply {
	data, err := io.ReadAll(body)
	require.NoError(t, err)
	a := apiReply{status: response.StatusCode, header: response.Header, text: string(data)}
	prefix, streamed := map[string]string{"text/event-stream": "data: ", "application/x-ndjson": ""}[response.Header.Get("Content-Type")]
	if !streamed {
		a.events = []gjson.Result{gjson.Parse(a.text)}
		return a
	}
	for line := range strings.Lines(a.text) {
		if data, ok := strings.CutPrefix(line, prefix); ok && data != "[DONE]\n" {
			require.True(t, gjson.Valid(data), data)
			a.events = append(a.events, gjson.Parse(data))
		}
	}
	return a
}

func (s *server) get(t *testing.T, route string, headers ...string) apiReply {
	t.Helper()
	return s.do(t, http.MethodGet, route, "", headers...)
}

// fetch returns the body of a GET that must succeed.
func (s *server) fetch(t *testing.T, route string, headers ...string) gjson.Result {
	t.Helper()
	a := s.get(t, route, headers...)
	require.Equal(t, http.StatusOK, a.status, a.text)
	return a.events[0]
}

func (s *server) post(t *testing.T, route string, body any, headers ...string) apiReply {
	t.Helper()
	return s.do(t, http.MethodPost, route, body, headers...)
}

func (s *server) ok(t *testing.T, route string, body any, headers ...string) apiReply {
	t.Helper()
	a := s.post(t, route, body, headers...)
	require.Equal(t, http.StatusOK, a.status, a.text)
	require.Empty(t, a.all("error.message"))
	return a
}

// all returns what a path holds in each event where it is neither absent nor null.
func (a apiReply) all(path string) (found []gjson.Result) {
	for _, event := range a.events {
		if value := event.Get(path); value.Type != gjson.Null {
			found = append(found, value)
		}
	}
	return found
}

func (a apiReply) strings(path string) (found []string) {
	for _, value := range a.all(path) {
		found = append(found, value.String())
	}
	return found
}

// last returns what a path holds in the last event that has it.
func (a apiReply) last(path string) gjson.Result {
	found := append([]gjson.Result{{}}, a.all(path)...)
	return found[len(found)-1]
}

func (a apiReply) count(t *testing.T, path string) int {
	t.Helper()
	require.Regexp(t, `^\d+$`, a.last(path).Raw, "%s in %s", path, a.text)
	return int(a.last(path).Int())
}

// content returns the text of a choice on either of OpenAI's completion routes, streamed or whole.
func (a apiReply) content(index int) (text string) {
	for _, c := range a.all(fmt.Sprintf("choices.#(index==%d)", index)) {
		text += c.Get("text").Str + c.Get("delta.content").Str + c.Get("message.content").Str
	}
	return text
}

func (a apiReply) requestID() string { return a.header.Get("X-Request-Id") }

func (a apiReply) finish() string { return a.last("choices.0.finish_reason").Str }

// liveStream is a reply that is being read.
type liveStream struct {
	response *http.Response
	lines    *bufio.Reader
}

func (s *server) open(t *testing.T, route string, body object) *liveStream {
	return s.openLater(t, route, body)()
}

// openLater sends a streaming request in the background. The returned function waits for its status.
func (s *server) openLater(t *testing.T, route string, body object) func() *liveStream {
	var response *http.Response
	sent := make(chan error, 1)
	go func() {
		var err error
		response, err = s.send(t.Context(), http.MethodPost, route, body.with(object{"stream": true})) //nolint:bodyclose // liveStream.close closes it.
		sent <- err
	}()
	return func() *liveStream {
		require.NoError(t, <-sent)
		l := &liveStream{response, bufio.NewReader(response.Body)}
		t.Cleanup(l.close)
		require.Equal(t, http.StatusOK, response.StatusCode)
		return l
	}
}

// skipTo reads up to a line that holds the text, and returns that line.
func (l *liveStream) skipTo(t *testing.T, text string) string {
	for {
		line, err := l.lines.ReadString('\n')
		require.NoError(t, err, "looking for %s", text)
		if strings.Contains(line, text) {
			return line
		}
	}
}

func (l *liveStream) rest(t *testing.T) apiReply { return read(t, l.response, l.lines) }
func (l *liveStream) close()                     { _ = l.response.Body.Close() }

// background sends a request and discards its reply. The returned function disconnects.
func (s *server) background(t *testing.T, route string, body object) context.CancelFunc {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if response, err := s.send(ctx, http.MethodPost, route, body); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}()
	return cancel
}
