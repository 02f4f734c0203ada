package server

import (
	"cmp"

	"github.com/tidwall/gjson"
)

// chunk is one line of a stream, in OpenAI's form, llama-server's own or Ollama's.
type chunk struct {
	text, reasoning string
	calls, logprobs gjson.Result
	// finish is the upstream's word for the ending. stop is the string that matched, and stopped says only that one did.
	finish, stop string
	stopped      bool
	failed       bool
	// counted says that it had figures, and progressed that it told of the prefill.
	counted, progressed bool
}

// read walks the line once, and keeps any figures in it.
func (c *chunk) read(line gjson.Result, figures *figures) {
	line.ForEach(func(key, value gjson.Result) bool {
		if value.Type == gjson.Null {
			return true
		}
		switch key.Str {
		case "choices":
			value.ForEach(func(_, choice gjson.Result) bool {
				choice.ForEach(c.readChoice)
				return false
			})
		case "usage":
			figures.usage, c.counted = value, true
		case "timings":
			figures.timings, c.counted = value, true
		case "prompt_progress":
			figures.progress, c.progressed = value, true
		case "explain":
			figures.explain = value
		case "metrics":
			figures.metrics = value
		case "sglext":
			figures.sglangDrafts = value.Get("spec_tokens_details")
		case "__verbose":
			c.stop = value.Get("stopping_word").Str
		case "error":
			c.failed = true
		case "object":
			c.failed = c.failed || value.Str == "error"
		// These are from /infill.
		case "content":
			c.text = value.Str
		case "completion_probabilities":
			c.logprobs = value
		case "stop_type":
			c.finish = map[string]string{"eos": "stop", "word": "stop", "limit": "length"}[value.Str]
		case "stopping_word":
			c.stop = value.Str
		// The rest are Ollama's.
		case "message", "logprobs":
			c.readChoice(key, value)
		case "response":
			c.text = value.Str
		case "done":
			if value.Bool() {
				c.finish, figures.ollama = cmp.Or(line.Get("done_reason").Str, "abort"), line
			}
		}
		return true
	})
}

func (c *chunk) readChoice(key, value gjson.Result) bool {
	switch key.Str {
	// A server that will not stream sends the whole message.
	case "delta", "message":
		value.ForEach(c.readMessage)
	case "text":
		c.text = cmp.Or(value.Str, c.text)
	case "logprobs":
		c.logprobs = value
	case "finish_reason":
		c.finish = value.Str
	case "stop_reason", "matched_stop", "stop_str":
		c.stop = value.Str
	case "eos_reason":
		c.stopped = value.Str == "stop_string"
	}
	return true
}

func (c *chunk) readMessage(key, value gjson.Result) bool {
	switch key.Str {
	case "content", "refusal":
		c.text += value.Str
	case "reasoning_content", "reasoning", "thinking":
		// Some servers send it under two names.
		c.reasoning = cmp.Or(c.reasoning, value.Str)
	case "tool_calls":
		c.calls = value
	}
	return true
}
