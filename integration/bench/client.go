package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

const chatRoute = "/v1/chat/completions"

type object map[string]any

// with returns a copy with those keys changed.
func (o object) with(changes object) object {
	changed := maps.Clone(o)
	maps.Copy(changed, changes)
	return changed
}

func message(role, text string) object { return object{"role": role, "content": text} }

func user(text string) []object { return []object{message("user", text)} }

func strictFormat(schema json.RawMessage) object {
	return object{"type": "json_schema", "json_schema": object{"name": "reply", "strict": true, "schema": schema}}
}

// words returns n random words of one token each.
func words(random *rand.Rand, n int) string {
	common := strings.Fields("the old town by a river had many small houses and some boats which people used to carry wood or salt from one side to another every day")
	text := make([]string, n)
	for i := range text {
		text[i] = common[random.IntN(len(common))]
	}
	return strings.Join(text, " ")
}

// withKey returns the server as the holder of that API key sees it.
func (s *server) withKey(secret string) *server {
	keyed := *s
	keyed.secret = secret
	return &keyed
}

func (s *server) send(ctx context.Context, method, route string, body object) (*http.Response, error) {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+route, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if s.secret != "" {
		request.Header.Set("Authorization", "Bearer "+s.secret)
	}
	return s.client.Do(request)
}

var errRefused = errors.New("the server refused")

// do returns a whole reply. If its status is not 200, it comes with errRefused.
func (s *server) do(ctx context.Context, method, route string, body object) (gjson.Result, error) {
	response, err := s.send(ctx, method, route, body)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%w %s with status %d: %s", errRefused, route, response.StatusCode, data)
	}
	reply := gjson.ParseBytes(data)
	reply.Raw = string(data) // A reply that is not JSON keeps its text too.
	return reply, err
}

func (s *server) get(route string) gjson.Result {
	return must(s.do(interrupted, http.MethodGet, route, nil))
}

func (s *server) post(route string, body object) gjson.Result {
	return must(s.do(interrupted, http.MethodPost, route, body))
}

// stream asks for a greedy reply of exactly that many tokens, and passes on the JSON of each chunk.
func (s *server) stream(ctx context.Context, body object, tokens int, use func(chunk []byte)) error {
	body = body.with(object{"max_tokens": tokens, "temperature": 0, "ignore_eos": true, "stream": true, "stream_options": object{"include_usage": true}})
	response, err := s.send(ctx, http.MethodPost, chatRoute, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines, finished := bufio.NewScanner(response.Body), false
	for lines.Scan() {
		if chunk, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok {
			use(chunk)
			finished = finished || bytes.Contains(chunk, []byte(`"finish_reason":"length"`))
		}
	}
	if !finished {
		return errors.Join(fmt.Errorf("a reply with status %d did not reach its length", response.StatusCode), lines.Err())
	}
	return lines.Err()
}
