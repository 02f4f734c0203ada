package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// httpClient keeps no connections, so that every request to every server pays for one.
var httpClient = &http.Client{
	Timeout:   30 * time.Minute,
	Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true},
}

// target is a server under test.
type target struct {
	name string
	// url has no trailing slash and no /v1.
	url string
	// start is the shell command that runs the server, or empty if it is running already.
	start         string
	model, apiKey string
	// dir is the current run's own folder, for a server that is started.
	dir string
	// salt is the current run's cache_salt, for a server that stays up. It keeps the server from drafting with the replies of earlier runs.
	salt string
}

// reply is one request's outcome.
type reply struct {
	// elapsed runs from sending to the end of the stream, wait to the first text, and decode from there to the finish.
	// decode is 0 if the text came in one piece.
	elapsed, wait, decode time.Duration
	content               []byte
	// usage and timings are the last that the server sent.
	usage, timings gjson.Result
}

func (t target) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, t.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if t.apiKey != "" {
		req.Header.Set("Authorization", "Bearer "+t.apiKey)
	}
	return httpClient.Do(req)
}

// body spells out every sampler, since the servers' defaults differ.
func (t target) body(r request) ([]byte, error) {
	body := map[string]any{
		"messages":          r.messages(),
		"stream":            true,
		"stream_options":    map[string]bool{"include_usage": true},
		"max_tokens":        r.maxTokens,
		"ignore_eos":        true,
		"temperature":       r.temperature,
		"top_k":             40,
		"top_p":             0.95,
		"min_p":             0.05,
		"repeat_penalty":    1,
		"presence_penalty":  0,
		"frequency_penalty": 0,
		"seed":              1,
	}
	if t.model != "" {
		body["model"] = t.model
	}
	if salt := cmp.Or(r.salt, t.salt); salt != "" {
		body["cache_salt"] = salt
	}
	return json.Marshal(body)
}

// complete streams one reply, and fails unless it has exactly the tokens asked for.
func (t target) complete(ctx context.Context, r request) (reply, error) {
	body, err := t.body(r)
	if err != nil {
		return reply{}, err
	}
	sent := time.Now()
	resp, err := t.send(ctx, http.MethodPost, "/v1/chat/completions", body)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<10))
		return reply{}, fmt.Errorf("%s: %s", resp.Status, bytes.TrimSpace(text))
	}
	got, err := readStream(resp.Body, sent, r.onText)
	if err != nil {
		return reply{}, err
	}
	got.elapsed = time.Since(sent)
	got.wait = cmp.Or(got.wait, got.elapsed)

	tokens := got.usage.Get("completion_tokens")
	if !tokens.Exists() {
		return reply{}, errors.New("the stream has no usage.completion_tokens")
	}
	if int(tokens.Int()) != r.maxTokens {
		return reply{}, fmt.Errorf("the reply has %d tokens, not %d: check the server's context length, and that it honours ignore_eos",
			tokens.Int(), r.maxTokens)
	}
	return got, nil
}

// readStream picks fields out of chunks without decoding them, as it may share its cores with the server.
func readStream(stream io.Reader, sent time.Time, onText func() error) (reply, error) {
	var got reply
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if !ok {
			continue
		}
		chunk := string(bytes.TrimSpace(data))
		if chunk == "[DONE]" {
			return got, nil
		}
		var failure error
		gjson.Parse(chunk).ForEach(func(key, value gjson.Result) bool {
			switch {
			case value.Type == gjson.Null:
			case key.Str == "error":
				failure = fmt.Errorf("error in the stream: %s", value.Raw)
			case key.Str == "usage":
				got.usage = value
			case key.Str == "timings":
				got.timings = value
			case key.Str == "choices" && hasText(value.Get("0.delta")):
				now := time.Since(sent)
				got.wait = cmp.Or(got.wait, now)
				got.decode = now - got.wait
				got.content = append(got.content, value.Get("0.delta.content").Str...)
				if onText != nil {
					failure = onText()
				}
			case key.Str == "choices" && got.decode > 0 && value.Get("0.finish_reason").Str != "":
				// The last tokens may have no text, as control tokens and parts of a character do not.
				got.decode = time.Since(sent) - got.wait
			}
			return failure == nil
		})
		if failure != nil {
			return reply{}, failure
		}
	}
	if err := lines.Err(); err != nil {
		return reply{}, fmt.Errorf("reading the stream: %w", err)
	}
	return reply{}, errors.New("the stream ended without [DONE]")
}

func hasText(delta gjson.Result) bool {
	return delta.Get("content").Str != "" || delta.Get("reasoning_content").Str != "" || delta.Get("reasoning").Str != ""
}
