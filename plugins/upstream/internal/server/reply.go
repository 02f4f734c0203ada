package server

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

const maxChunkBytes = 2 << 20

// reply turns an upstream's chunks into events, one for one.
type reply struct {
	request *sdk.Request
	emit    func(sdk.Event) error
	started bool
	calls   calls
	tokens  aligner
	figures figures

	finish, stop string
	// outputs counts the chunks with text, reasoning or a call.
	outputs               int
	sent, first, finished time.Time
}

func newReply(r *sdk.Request, emit func(sdk.Event) error) *reply {
	return &reply{
		request: r, emit: emit, tokens: aligner{top: r.Logprobs.Or(0)},
		calls: calls{single: r.Chat != nil && r.Chat.ToolChoice.Single, byIndex: map[int64]*call{}},
	}
}

// read takes server-sent events or lines of JSON, and succeeds only if the upstream said why the reply ended.
func (s *Server) read(stream io.Reader, r *reply) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxChunkBytes)
	for lines.Scan() {
		data, isEvent := bytes.CutPrefix(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")), []byte("data:"))
		if data = bytes.TrimSpace(data); len(data) == 0 || !isEvent && data[0] != '{' {
			continue
		}
		line := string(data)
		if line == "[DONE]" {
			break
		} else if !json.Valid(data) { // gjson's own check recurses with no limit.
			// If the connection broke in the middle of the line, that is the cause.
			return s.broken(cmp.Or(lines.Err(), errNotJSON))
		}
		var c chunk
		if c.read(gjson.Parse(line), &r.figures); c.failed {
			return s.refusal(0, line)
		}
		if err := r.add(&c); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return s.broken(err)
	}
	switch r.finish {
	case "":
		return sdk.Errorf(sdk.Unavailable, "the upstream's reply ended before it was complete")
	case "abort", "error", "server_interrupted", "load", "unload":
		return sdk.Errorf(sdk.Unavailable, "the upstream gave up on the reply (%s)", r.finish)
	case "content_filter":
		return sdk.Errorf(sdk.Invalid, "the upstream's content filter ended the reply")
	}
	return r.end()
}

var errNotJSON = errors.New("the upstream sent a chunk that is not JSON")

func (s *Server) broken(err error) error {
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return sdk.Errorf(sdk.Internal, "the upstream sent a chunk of over %d MiB", maxChunkBytes>>20)
	case errors.Is(err, errNotJSON):
		return err
	}
	return s.lost(err)
}

func (r *reply) add(c *chunk) error {
	delta := sdk.Delta{Bytes: []byte(c.text), Reasoning: valid(c.reasoning)}
	calling := c.calls.IsArray() && c.calls.Get("0").Exists()
	if calling {
		if delta.Calls = r.calls.add(c.calls); r.calls.size > maxCallBytes {
			return sdk.Errorf(sdk.Internal, "the upstream sent over %d MiB of tool calls", maxCallBytes>>20)
		}
	}
	if c.text != "" || c.reasoning != "" || calling {
		if r.outputs++; r.outputs == 1 {
			r.first = time.Now()
		}
	}
	// Only the text has log probabilities.
	if r.request.Logprobs.IsSet() && (c.text != "" || c.reasoning == "" && !calling) {
		delta.Tokens = r.tokens.align(delta.Bytes, readLogprobs(c.logprobs))
	}
	if c.finish != "" {
		if r.finish = c.finish; r.finished.IsZero() {
			r.finished = time.Now()
		}
	}
	if r.stop = cmp.Or(c.stop, r.stop); c.stopped && len(r.request.Stop) == 1 {
		r.stop = r.request.Stop[0]
	}
	return r.send(delta)
}

func (r *reply) send(delta sdk.Delta) error {
	if len(delta.Bytes)+len(delta.Reasoning)+len(delta.Calls) == 0 || r.request.MaxTokens == sdk.Some(0) {
		return nil
	}
	if err := r.start(); err != nil {
		return err
	}
	return r.emit(delta)
}

func (r *reply) start() error {
	if r.started {
		return nil
	}
	r.started = true
	return r.emit(sdk.Started{})
}

func (r *reply) end() error {
	if err := r.start(); err != nil {
		return err
	}
	return r.send(sdk.Delta{Calls: r.calls.rest()})
}

func (r *reply) result() sdk.Result {
	result := sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishEOS}, Usage: r.figures.counts()}
	switch u := &result.Usage; {
	case r.request.MaxTokens == sdk.Some(0):
		result.Finish.Reason, *u = sdk.FinishLength, sdk.Usage{Prompt: u.Prompt, Cached: u.Cached}
	case r.finish == "length":
		result.Finish.Reason = sdk.FinishLength
	case slices.Contains(r.request.Stop, r.stop):
		result.Finish = sdk.Finish{Reason: sdk.FinishStop, Stop: r.stop}
	}
	if own, ok := r.figures.durations(result.Usage.Completion); ok && result.Usage.Known() {
		result.Timings = own
	} else if r.outputs > 1 {
		// Output that came in one piece shows nothing of when it was made.
		result.Timings = sdk.Timings{
			Prefill: sdk.Some(r.first.Sub(r.sent)), Decode: sdk.Some(max(r.finished.Sub(r.first), 0)),
			DecodeTokens: max(result.Usage.Completion-1, 0), Outside: true,
		}
	}
	return result
}
