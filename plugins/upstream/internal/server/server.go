// Package server speaks to one upstream: it detects the kind of server, writes requests in its dialect, and reads its
// replies, figures and errors into the SDK's types. Start at kind.go, then [Server.Generate].
//
// A request is written according to the server's kind, but a reply is read by whichever fields it has. Every error that
// the package returns has been through Config.Redact.
package server

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// Config is what the replicas of a model share.
type Config struct {
	// Kind and Model are found out if they are empty.
	Kind, Model string
	Key         string
	// Context is the operator's, or 0.
	Context int
	// CacheReport says that a reply with no cached count had no hit.
	CacheReport bool
	// Slots is the operator's count of the requests that each replica runs at once. With 0 none is held back.
	Slots sdk.Opt[int]
	// Priority is LowerFirst, HigherFirst or ServiceTier, or empty.
	Priority string
	// Redact takes the secrets out of a text, and makes it short.
	Redact func(string) string
}

// Server is one upstream. It takes requests once a Probe has succeeded, and is safe for concurrent use.
type Server struct {
	Address Address
	config  Config
	client  *http.Client
	found   atomic.Pointer[identity]
	// reportedHit says that the server's current process has reported a cache hit, and so is known to report them.
	reportedHit atomic.Bool
	promptLog   promptLog
	// gate is here, and not in the host, as slots belong to one replica and change when it restarts.
	gate fair.Gate
}

// New makes no connection.
func New(address Address, config Config) *Server {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	// Compression would hold chunks back.
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.DisableCompression = 1024, 1024, true
	return &Server{Address: address, config: config, client: &http.Client{
		Transport: transport,
		// A redirect would take the key and the prompt to a place that the operator did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close drops the idle connections.
func (s *Server) Close() { s.client.CloseIdleConnections() }

// object is a JSON object. Raw values in it keep the order of their keys.
type object map[string]any

// send posts the body, or gets the URL if there is none. Any status but 200 is a [*failure].
func (s *Server) send(ctx context.Context, url string, body object) (io.ReadCloser, error) {
	method, data := http.MethodGet, []byte(nil)
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return nil, sdk.Errorf(sdk.Invalid, "the request cannot be written as JSON: %v", err)
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(data))
	if err != nil {
		return nil, s.lost(err)
	}
	request.Header.Set("Content-Type", "application/json")
	// This is not sent. It lets net/http try again when the server had just closed an idle connection.
	request.Header["Idempotency-Key"] = nil
	// llama-server closes a connection after each stream, without saying that it will.
	if id := s.found.Load(); id != nil && id.kind == llama {
		request.Close = true
	}
	if s.Address.user != nil {
		request.Header.Set("Authorization", "Basic "+s.Address.basic())
	} else if s.config.Key != "" {
		request.Header.Set("Authorization", "Bearer "+s.config.Key)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, s.lost(err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
		return nil, s.refusal(response.StatusCode, string(text))
	}
	return response.Body, nil
}

// fetch is send for a reply that comes whole, in at most limit bytes.
func (s *Server) fetch(ctx context.Context, url string, body object, limit int) (gjson.Result, error) {
	reply, err := s.send(ctx, url, body)
	if err != nil {
		return gjson.Result{}, err
	}
	defer reply.Close()
	data, err := io.ReadAll(io.LimitReader(reply, int64(limit)+1))
	if err != nil {
		return gjson.Result{}, s.lost(err)
	} else if len(data) > limit {
		return gjson.Result{}, sdk.Errorf(sdk.Internal, "the upstream's reply is over %d bytes", limit)
	}
	result := gjson.ParseBytes(data)
	result.Raw = string(data)
	return result, nil
}
