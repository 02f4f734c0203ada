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
	stopper stopper
	// forced is nil unless the text is to be read as a call.
	forced *forcedCall

	finish, stop string
	// outputs counts the chunks with text, reasoning or a call.
	outputs int
	// latest is when the latest chunk came.
	sent, first, latest, finished time.Time
	// cost is as of the latest chunk that had figures.
	cost sdk.Result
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
		if matched, err := r.add(&c); err != nil {
			return err
		} else if matched {
			return r.end()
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

// add reports whether the chunk completed a stop string that Tacho matches.
func (r *reply) add(c *chunk) (matched bool, err error) {
	r.latest = time.Now()
	delta := sdk.Delta{Bytes: []byte(c.text), Reasoning: valid(c.reasoning)}
	calling := c.calls.IsArray() && c.calls.Get("0").Exists()
	if calling {
		delta.Calls = r.calls.add(c.calls)
	}
	if r.forced != nil {
		r.forced.text.Write(delta.Bytes)
		delta.Bytes, r.calls.size = nil, r.calls.size+len(c.text)
	}
	if r.calls.size > maxCallBytes {
		return false, sdk.Errorf(sdk.Internal, "the upstream sent over %d MiB of tool calls", maxCallBytes>>20)
	}
	if c.text != "" || c.reasoning != "" || calling {
		if r.outputs++; r.outputs == 1 {
			r.first = r.latest
		}
	}
	// Only the text has log probabilities.
	if r.request.Logprobs.IsSet() && r.forced == nil && (c.text != "" || c.reasoning == "" && !calling) {
		delta.Tokens = r.tokens.align(delta.Bytes, readLogprobs(c.logprobs))
	}
	if c.finish != "" {
		if r.finish = c.finish; r.finished.IsZero() {
			r.finished = r.latest
		}
	}
	if r.stop = cmp.Or(c.stop, r.stop); c.stopped && len(r.request.Stop) == 1 {
		r.stop = r.request.Stop[0]
	}
	if c.counted || c.progressed {
		r.cost = r.soFar()
	}
	if c.progressed && r.outputs == 0 {
		if err := r.progress(); err != nil {
			return false, err
		}
	}
	if len(r.stopper.stops) == 0 {
		return false, r.send(delta)
	}
	safe, stop := r.stopper.add(delta)
	if stop != "" {
		r.finish, r.stop = "stop", stop
	}
	return stop != "", r.send(safe...)
}

func (r *reply) progress() error {
	processed, ok := atMost(count(r.figures.progress, "processed"), r.cost.Usage.Prompt).Get()
	if !ok || !r.cost.Usage.Known() {
		return nil
	}
	if !r.started {
		r.started = true
		if err := r.emit(sdk.Started{Prompt: r.cost.Usage.Prompt, Cached: r.cost.Usage.Cached}); err != nil {
			return err
		}
	}
	// The Started event has already reported the cached tokens.
	if processed <= r.cost.Usage.Cached.Or(0) {
		return nil
	}
	return r.emit(sdk.Progress{Processed: processed, Elapsed: duration(r.figures.progress, "time_ms", time.Millisecond).Or(0)})
}

func (r *reply) send(deltas ...sdk.Delta) error {
	for _, delta := range deltas {
		if size(delta)+len(delta.Calls) == 0 || r.request.MaxTokens == sdk.Some(0) {
			continue
		}
		if err := r.start(); err != nil {
			return err
		}
		delta.Usage, delta.Timings = r.cost.Usage, r.cost.Timings
		if err := r.emit(delta); err != nil {
			return err
		}
	}
	return nil
}

func (r *reply) start() error {
	if r.started {
		return nil
	}
	r.started = true
	return r.emit(sdk.Started{})
}

func (r *reply) end() error {
	rest := r.calls.rest()
	if r.forced != nil && len(r.calls.all) == 0 {
		if rest = r.forced.call(); rest == nil && r.finish != "length" {
			return tabby.lacks("tool_choice", "this tool_choice: it did not hold the model to the tools' schemas")
		}
	}
	if err := r.start(); err != nil {
		return err
	}
	return r.send(append(r.stopper.flush(), sdk.Delta{Calls: rest})...)
}

func (r *reply) result() sdk.Result {
	result := r.soFar()
	switch {
	case r.request.MaxTokens == sdk.Some(0), r.finish == "length":
		result.Finish.Reason = sdk.FinishLength
	case slices.Contains(r.request.Stop, r.stop):
		result.Finish = sdk.Finish{Reason: sdk.FinishStop, Stop: r.stop}
	default:
		result.Finish.Reason = sdk.FinishEOS
	}
	return result
}
