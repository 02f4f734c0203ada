package responses

import (
	"encoding/json"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

type encoder struct {
	meta    *wire.Meta
	request *infer.Request
	tools   *tools
	echoed  map[string]json.RawMessage
	// archive is nil unless the response is to be stored, as turn.
	archive *archive
	turn    history.Turn

	created bool
	// sequence counts the events sent, and items the output items opened.
	sequence, items int
}

const idPrefix = "resp_"

func (e *encoder) id() string { return idPrefix + e.meta.ID }

// response is the object before it has any output.
func (e *encoder) response(status string) gin.H {
	r := gin.H{
		"id": e.id(), "object": "response", "created_at": e.meta.Created, "model": e.meta.Model,
		"status": status, "output": []gin.H{}, "usage": nil, "error": nil, "incomplete_details": nil,
		"instructions": nil, "max_output_tokens": wire.Known(max(e.request.MaxTokens.Or(0), 0)), "metadata": gin.H{},
		"temperature": orNull(e.request.Sampling.Temperature), "top_p": orNull(e.request.Sampling.TopP),
		"tools": []gin.H{}, "tool_choice": "auto", "parallel_tool_calls": true,
		"text": gin.H{"format": gin.H{"type": "text"}}, "truncation": "disabled",
		"store": e.archive != nil, "previous_response_id": nil,
	}
	if tier := e.meta.OpenAITier(); tier != "" {
		r["service_tier"] = tier
	}
	for key, value := range e.echoed {
		r[key] = value
	}
	return r
}

func orNull(o sdk.Opt[float64]) any {
	if value, ok := o.Get(); ok {
		return value
	}
	return nil
}

func (e *encoder) Whole(reply *infer.Reply) any { return e.finished(reply) }

// finished is the whole response. It is stored before the client has it, so that a follow-up always finds it.
func (e *encoder) finished(reply *infer.Reply) gin.H {
	choice := reply.Choices[0]
	r := e.response(status(choice))
	var output []gin.H
	last := len(choice.Blocks) - 1
	for i, b := range choice.Blocks[:last] {
		output = append(output, e.item(i, b, "completed"))
	}
	output = append(output, e.item(last, choice.Blocks[last], status(choice)))
	if reply.Figures.Known() {
		r["usage"] = newUsage(reply)
	}
	if choice.Finish.Reason == sdk.FinishLength {
		r["incomplete_details"] = gin.H{"reason": "max_output_tokens"}
	}
	r = wire.WithTimings(r, reply.Figures)
	r["store"] = e.archive != nil && e.save(r, output)
	r["output"] = output
	return r
}

func (e *encoder) save(r gin.H, output []gin.H) bool {
	delete(r, "output")
	envelope, err := json.Marshal(r)
	if err == nil {
		e.turn.Output, err = json.Marshal(output)
	}
	return err == nil && e.archive.store.SaveResponse(e.archive.caller.Key, e.turn, envelope)
}

func status(choice infer.Choice) string {
	if choice.Finish.Reason == sdk.FinishLength {
		return "incomplete"
	}
	return "completed"
}

// usage always has its details, as clients require: an unknown count there is 0.
type usage struct {
	InputTokens  int `json:"input_tokens"`
	OutputTokens int `json:"output_tokens"`
	TotalTokens  int `json:"total_tokens"`
	InputDetails struct {
		CachedTokens     int `json:"cached_tokens"`
		CacheWriteTokens int `json:"cache_write_tokens"`
	} `json:"input_tokens_details"`
	OutputDetails struct {
		ReasoningTokens int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
	report.UsageExtras
}

func newUsage(reply *infer.Reply) usage {
	f := reply.Figures
	u := usage{InputTokens: f.Prompt, OutputTokens: f.Completion, TotalTokens: f.Prompt + f.Completion, UsageExtras: f.Extras(reply.Duration)}
	u.InputDetails.CachedTokens, u.OutputDetails.ReasoningTokens = f.Cached.Or(0), f.Reasoning.Or(0)
	return u
}
