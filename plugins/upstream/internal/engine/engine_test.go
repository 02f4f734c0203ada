package engine

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/upstream/internal/child"
	"github.com/tacho/tacho/sdk"
)

func TestMain(m *testing.M) {
	child.KeepIfAsked()
	os.Exit(m.Run())
}

const (
	role   = `data: {"choices":[{"delta":{"role":"assistant"}}]}` + "\n\n"
	word   = `data: {"choices":[{"delta":{"content":"word"}}]}` + "\n\n"
	ending = `data: {"choices":[{"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"
)

type upstream struct {
	*httptest.Server
	asked, connections atomic.Int32
	sick               atomic.Bool
}

func newUpstream(t *testing.T, answer http.HandlerFunc) *upstream {
	u := &upstream{}
	u.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			u.asked.Add(1)
			_, _ = io.Copy(io.Discard, r.Body)
			answer(w, r)
		case u.sick.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
		}
	}))
	u.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			u.connections.Add(1)
		}
	}
	u.Start()
	t.Cleanup(u.Close)
	return u
}

func saying(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, text)
		w.(http.Flusher).Flush()
	}
}

func dyingAfter(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		saying(http.StatusOK, text)(w, r)
		panic(http.ErrAbortHandler)
	}
}

func tryOpen(t *testing.T, options sdk.Values) (sdk.Backend, error) {
	b, err := open(t.Context(), sdk.OpenRequest{Model: sdk.ModelSpec{Options: options}, Progress: func(string) {}})
	if err == nil {
		t.Cleanup(func() { require.NoError(t, b.Close(context.Background())) })
	}
	return b, err
}

func over(t *testing.T, upstreams ...*upstream) sdk.Backend {
	var urls []string
	for _, u := range upstreams {
		urls = append(urls, u.URL)
	}
	b, err := tryOpen(t, sdk.Values{"urls": urls})
	require.NoError(t, err)
	return b
}

func ask(t *testing.T, b sdk.Backend, prompt string) (text string, err error) {
	_, err = b.Generate(t.Context(), &sdk.Request{Prompt: sdk.Prompt{{Text: prompt}}}, func(e sdk.Event) error {
		if d, ok := e.(sdk.Delta); ok {
			text += string(d.Bytes)
		}
		return nil
	})
	return text, err
}

func TestRetriesOnlyBeforeTheFirstToken(t *testing.T) {
	for name, c := range map[string]struct {
		first   http.HandlerFunc
		retried bool
	}{
		"busy": {saying(429, ""), true}, "broken": {saying(500, ""), true}, "dies after the role": {dyingAfter(role), true},
		"dies after a token": {dyingAfter(role + word), false}, "bad request": {saying(400, ""), false},
		"dies before the counts": {dyingAfter(word + strings.Split(ending, "data: [")[0]), false},
	} {
		first, second := newUpstream(t, c.first), newUpstream(t, saying(200, word+ending))
		text, err := ask(t, over(t, first, second), "a")
		require.Equal(t, c.retried, err == nil && text == "word", name)
		require.Equal(t, c.retried, second.asked.Load() == 1, name)
		require.EqualValues(t, 1, first.asked.Load(), name)
	}
}

func TestHealth(t *testing.T) {
	late, steady := newUpstream(t, saying(200, word+ending)), newUpstream(t, saying(200, word+ending))
	late.sick.Store(true)
	b, prompts := over(t, late, steady), 0
	askAnew := func() {
		prompts++
		_, err := ask(t, b, fmt.Sprint(prompts))
		require.NoError(t, err)
	}
	askAnew()
	require.Zero(t, late.asked.Load())
	late.sick.Store(false)
	for ; late.asked.Load() == 0; time.Sleep(50 * time.Millisecond) {
		askAnew()
	}
	steady.Close()
	askAnew()
	require.True(t, b.(*backend).replicas[1].down.Load())
	late.Close()
	_, err := ask(t, b, "a")
	require.Equal(t, sdk.Unavailable, sdk.AsError(err).Kind)
	_, err = tryOpen(t, sdk.Values{"urls": []string{late.URL}})
	require.ErrorContains(t, err, late.URL+": the connection to the upstream failed")
}

func TestConnectionsAreReused(t *testing.T) {
	u := newUpstream(t, saying(200, word+ending))
	b := over(t, u)
	for range 40 {
		_, err := ask(t, b, "a")
		require.NoError(t, err)
	}
	require.Less(t, u.connections.Load(), int32(10))
}

func TestCancellingHangsUp(t *testing.T) {
	hungUp := make(chan struct{})
	b := over(t, newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		saying(200, word)(w, r)
		<-r.Context().Done()
		close(hungUp)
	}))
	ctx, cancel := context.WithCancel(t.Context())
	result, err := b.Generate(ctx, &sdk.Request{Prompt: sdk.Prompt{{Text: "a"}}}, func(sdk.Event) error { cancel(); return nil })
	require.NoError(t, err)
	require.Equal(t, sdk.FinishCancelled, result.Finish.Reason)
	require.False(t, b.(*backend).replicas[0].down.Load())
	<-hungUp
}

func TestCredentialsStayHidden(t *testing.T) {
	echo := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		saying(400, r.Header.Get("Authorization")+" "+password)(w, r)
	})
	for want, options := range map[string]sdk.Values{
		"Bearer [redacted]":           {"urls": []string{echo.URL}, "api_key": "hush\n"},
		"Basic [redacted] [redacted]": {"urls": []string{strings.Replace(echo.URL, "//", "//me:hu%2Fsh@", 1)}},
	} {
		b, err := tryOpen(t, options)
		require.NoError(t, err)
		require.Equal(t, "openai at "+echo.URL, b.Info().Device)
		_, err = ask(t, b, "a")
		require.EqualError(t, err, "the upstream answered 400: "+want)
	}
	_, err := ask(t, over(t, newUpstream(t, http.RedirectHandler(echo.URL, http.StatusTemporaryRedirect).ServeHTTP)), "a")
	require.ErrorContains(t, err, "redirects")
	require.EqualValues(t, 2, echo.asked.Load())
}

func TestACommandThatIsNeverReady(t *testing.T) {
	_, err := tryOpen(t, sdk.Values{"command": []string{"sh", "-c", `seq 100; echo "bad flags: $*"; exit 2`, "{port}", "--api-key", "hush", "HF_TOKEN=shush"}})
	require.ErrorContains(t, err, "\n100\nbad flags: --api-key [redacted] HF_TOKEN=[redacted]\n(exit status 2)")
	_, err = tryOpen(t, sdk.Values{"command": []string{"sh", "-c", "sleep 600", "{port}"}, "start_timeout": "200ms"})
	require.ErrorContains(t, err, "start_timeout of 200ms")
}

func TestBadOptionsAreNamed(t *testing.T) {
	one := []string{"127.0.0.1:1"}
	for _, c := range []struct {
		param   string
		options sdk.Values
	}{
		{"urls", nil}, {"urls", sdk.Values{"urls": []string{"ftp://me:hush@127.0.0.1"}}},
		{"urls", sdk.Values{"urls": []string{"me:hush@127.0.0.1"}, "api_key": "hush"}},
		{"api_key", sdk.Values{"urls": one, "api_key": "hush\nmore"}}, {"start_timeout", sdk.Values{"urls": one, "start_timeout": "5"}},
		{"command", sdk.Values{"urls": one, "command": []string{"sh", "{port}"}}}, {"command", sdk.Values{"command": []string{"sh"}}},
		{"command", sdk.Values{"command": []string{"no-such-server --api-key hush", "{port}"}}},
	} {
		_, err := Plugin().Inspect(t.Context(), sdk.ModelSpec{Options: c.options})
		require.Error(t, err)
		require.Equal(t, c.param, sdk.AsError(err).Param)
		require.NotContains(t, err.Error(), "hush")
	}
}
