package api_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/api"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/core/report"
)

// baseConfig serves the fake [models]. Its budget keeps the machine's memory out of the replies.
const baseConfig = `
memory { ram = "1GB" }
model "chat" {
  engine  = "chat"
  aliases = ["gpt"]
}
model "local" { engine = "local" }
model "vectors" { engine = "vectors" }
`

// server is all of Tacho above the engines' protocol, on an in-memory network.
type server struct {
	t      *testing.T
	engine *engine
	client *http.Client
}

// newServer adds hcl to [baseConfig]. Call it inside [testing/synctest.Test].
func newServer(t *testing.T, hcl string) *server {
	e, engines := &engine{script: defaultScript}, pooltest.Engines{}
	for name, info := range models {
		engines[name] = &pooltest.Engine{Info: info, Generate: e.generate, Embed: e.embed, Rerank: e.rerank, OnOpen: load}
	}
	f := pooltest.New(t, baseConfig+hcl, engines)
	store := history.Open(f.Config, f.Metrics, f.Log)
	t.Cleanup(store.Close)
	reporter := &report.Reporter{Log: f.Log, Metrics: f.Metrics, Keep: store.Keep}
	reporter.HideCache.Store(!f.Config.Report.Cache)
	service := infer.New(f.Pool, reporter)
	service.SetLimits(f.Config.Keys)
	handler := api.Server{
		Config: f.Config, Service: service, Reporter: reporter, History: store, Log: f.Log,
		Health: f.Pool.Health, Pull: pull, Reload: func(context.Context) error { return nil },
	}.Handler()
	return &server{t: t, engine: e, client: httptest.NewTestServer(t, handler).Client()}
}

// pull reports one step of a download, which then fails for the model "broken".
func pull(_ context.Context, name string, report func(infer.PullProgress)) error {
	if report(infer.PullProgress{Status: "pulling", Digest: "sha256:1", Total: 10, Completed: 5}); name == "broken" {
		return errors.New("the disk is full")
	}
	return nil
}

// newRequest takes a request as a case writes it: a method and a path, any headers, an empty line and the body.
func (s *server) newRequest(ctx context.Context, text string) *http.Request {
	head, body, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(strings.TrimSpace(head), "\n")
	method, path, _ := strings.Cut(lines[0], " ")
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for _, line := range lines[1:] {
		if name, value, _ := strings.Cut(line, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	return request
}

// send returns once the reply has begun.
func (s *server) send(text string) *http.Response {
	response, err := s.client.Do(s.newRequest(s.t.Context(), text))
	require.NoError(s.t, err)
	return response
}

// fetch is [server.send] for a whole reply.
func (s *server) fetch(text string) (status int, body string) {
	response := s.send(text)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(data)
}
