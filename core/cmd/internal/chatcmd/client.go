package chatcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/report"
)

var errChooseModel = errors.New("name the model with --model")

type client struct {
	// url has no /v1.
	url        *url.URL
	model, key string
	// system and effort go with every request, if they are set.
	system, effort string
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// delta is a piece of a reply.
type delta struct {
	Content   string `json:"content"`
	Reasoning string `json:"reasoning_content"`
}

// localURL returns the address at which to reach a local server that listens on listen.
func localURL(listen string) string {
	host, port, err := net.SplitHostPort(cmp.Or(listen, "127.0.0.1:8080"))
	if err != nil {
		return listen
	} else if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// serverFlags are the flags that say which server to call.
type serverFlags struct{ url, key string }

// addTo declares the flags. whichKey begins the help for --api-key.
func (f *serverFlags) addTo(command *cobra.Command, whichKey string) {
	command.Flags().StringVar(&f.url, "url", "", "the server's `URL` (default: that of TACHO_LISTEN, or http://127.0.0.1:8080)")
	command.Flags().StringVar(&f.key, "api-key", "", whichKey+", if the server needs one (default: TACHO_API_KEY)")
}

func (f *serverFlags) client() (client, error) {
	address, key := cmp.Or(f.url, localURL(os.Getenv("TACHO_LISTEN"))), cmp.Or(f.key, os.Getenv("TACHO_API_KEY"))
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return client{}, errors.New("--url must look like http://127.0.0.1:8080")
	}
	return client{url: u, key: strings.TrimSpace(key)}, nil
}

// checkServer detects a missing server or a wrong key before the user types anything.
func (c client) checkServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	body, err := c.send(ctx, http.MethodGet, "v1/models", nil)
	if err != nil {
		return err
	}
	return body.Close()
}

// ask returns as much of the reply as came, even with an error.
func (c client) ask(ctx context.Context, messages []message, show func(delta)) (reply, error) {
	if c.system != "" {
		messages = append([]message{{"system", c.system}}, messages...)
	}
	request, err := json.Marshal(struct {
		Model    string    `json:"model,omitempty"`
		Messages []message `json:"messages"`
		Stream   bool      `json:"stream"`
		Effort   string    `json:"reasoning_effort,omitempty"`
	}{c.model, messages, true, c.effort})
	if err != nil {
		return reply{}, err
	}
	sent := time.Now()
	stream, err := c.send(ctx, http.MethodPost, "v1/chat/completions", request)
	if err != nil {
		return reply{}, err
	}
	defer stream.Close()
	return readStream(stream, sent, show)
}

func (c client) send(ctx context.Context, method, route string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url.JoinPath(route).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	response, err := http.DefaultClient.Do(request)
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" {
		return nil, fmt.Errorf("no server answers at %s (%w). Start one with \"tacho serve SOURCE\", or name another with --url", c.url.Redacted(), e.Err)
	} else if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return nil, fmt.Errorf("%w. To trust a certificate of your own, name its file in SSL_CERT_FILE", err)
	} else if err != nil {
		return nil, err
	} else if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // The status is enough to go on.
	reason := cmp.Or(gjson.GetBytes(text, "error.message").Str, strings.TrimSpace(string(text)))
	if response.StatusCode == http.StatusUnauthorized {
		reason += "\nGive the key in TACHO_API_KEY, or with --api-key."
	} else if response.StatusCode <= http.StatusNotFound && gjson.GetBytes(text, "error.param").Str == "model" {
		return nil, fmt.Errorf("%s: %s\n%w", response.Status, reason, errChooseModel)
	}
	return nil, fmt.Errorf("%s: %s", response.Status, reason)
}

func readStream(stream io.Reader, sent time.Time, show func(delta)) (r reply, _ error) {
	var content strings.Builder
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxInput)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data:")
		if !isData {
			continue
		} else if strings.TrimSpace(data) == "[DONE]" {
			return r, nil
		}
		var chunk struct {
			Choices []struct {
				Delta  delta
				Finish string `json:"finish_reason"`
			}
			Timings *report.Timings
			Error   *struct{ Message string }
		}
		if err := json.Unmarshal([]byte(data), &chunk); err != nil {
			return r, fmt.Errorf("reading the reply: %w", err)
		} else if chunk.Error != nil {
			return r, errors.New(chunk.Error.Message)
		}
		r.timings = cmp.Or(chunk.Timings, r.timings)
		for _, choice := range chunk.Choices {
			if r.finish = cmp.Or(choice.Finish, r.finish); choice.Delta != (delta{}) {
				content.WriteString(choice.Delta.Content)
				r.content, r.wait = content.String(), cmp.Or(r.wait, time.Since(sent))
				show(choice.Delta)
			}
		}
	}
	return r, fmt.Errorf("the reply broke off: %w", cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}
