package responses

import (
	"encoding/json"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

type encoder struct {
	meta     *wire.Meta
	request  *infer.Request
	tools    *tools
	settings settings
	// storage is nil unless the response is to be stored. turn is then what will be stored.
	storage *storage
	turn    history.Turn

	created bool
	// sequence counts the events sent, and items the output items opened.
	sequence, items int
}

const idPrefix = "resp_"

func (e *encoder) id() string { return idPrefix + e.meta.ID }

// response returns the response as it is before it has any output.
func (e *encoder) response(status string) response {
	return response{
		ID: e.id(), Object: "response", CreatedAt: e.meta.Created, Model: e.meta.Model, Tier: e.meta.OpenAITier(),
		Status: status, Output: []any{}, Store: e.storage != nil, settings: e.settings,
	}
}

func (e *encoder) Whole(reply *infer.Reply) any { return e.finish(reply) }

// finish returns the whole response. It stores it before the client has it, so that a follow-up always finds it.
func (e *encoder) finish(reply *infer.Reply) response {
	choice := reply.Choices[0]
	r := e.response(status(choice))
	last := len(choice.Blocks) - 1
	for i, b := range choice.Blocks[:last] {
		r.Output = append(r.Output, e.item(i, b, "completed"))
	}
	r.Output = append(r.Output, e.item(last, choice.Blocks[last], r.Status))
	if choice.Finish.Reason == sdk.FinishLength {
		r.IncompleteDetails = &incompleteDetails{"max_output_tokens"}
	}
	r.Usage, r.Measurements = newUsage(reply), wire.NewMeasurements(reply.Figures)
	r.Store = r.Store && e.save(r)
	return r
}

// save stores the output apart from the rest of the response, since a follow-up reads only the output.
func (e *encoder) save(r response) bool {
	output, err := json.Marshal(r.Output)
	if err != nil {
		return false
	}
	e.turn.Output, r.Output = output, nil
	envelope, err := json.Marshal(r)
	return err == nil && e.storage.store.SaveResponse(e.storage.caller.Key, e.turn, envelope)
}

func status(choice infer.Choice) string {
	if choice.Finish.Reason == sdk.FinishLength {
		return "incomplete"
	}
	return "completed"
}

// newUsage returns nil if the engine could not count.
func newUsage(reply *infer.Reply) *usage {
	f := reply.Figures
	if !f.Known() {
		return nil
	}
	u := &usage{InputTokens: f.Prompt, OutputTokens: f.Completion, TotalTokens: f.Prompt + f.Completion, UsageExtras: f.Extras(reply.Duration)}
	u.InputDetails.CachedTokens, u.OutputDetails.ReasoningTokens = f.Cached.Or(0), f.Reasoning.Or(0)
	return u
}
