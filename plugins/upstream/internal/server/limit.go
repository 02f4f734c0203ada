package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

const (
	// anyContext is more tokens than a model has room for.
	anyContext = 1 << 24
	// maxLowerings is enough to halve anyContext down to one token.
	maxLowerings = 25
)

var (
	// excessWording matches a message that says only that max_tokens is too large. It must not match one that says it
	// is too small for another key.
	excessWording = regexp.MustCompile(`(?i)max_?(completion_?|new_?|output_?)?tokens\W*` +
		`(\d+ ?)?(cannot be greater|is too large|must be (less|<|at most)|exceeds|> \d)|range of max_tokens`)
	ceilingWording   = regexp.MustCompile(`(?i)(?:at most|less than or equal to|<=?|>|max_model_len=(?:max_total_tokens=)?|\[1,)[ \x60']*(\d+)`)
	remainderWording = regexp.MustCompile(`context length is (-?\d+) tokens\. However, your request has (\d+) input tokens`)
)

// firstLimit is the limit to ask for, before the server has refused any.
func (id *identity) firstLimit(r *sdk.Request) sdk.Opt[int] {
	context := cmp.Or(id.context, anyContext)
	switch {
	case r.MaxTokens == sdk.Some(0):
		// Servers refuse a limit of 0, or take it for none. So they are asked for one token, which is not shown.
		return sdk.Some(1)
	case !id.strictLimit || r.MaxTokens.Or(context) < context:
		return r.MaxTokens
	case r.Chat != nil:
		// With no limit, a chat runs to the end of the context.
		return sdk.Opt[int]{}
	}
	return sdk.Some(context)
}

// makeRoomForCut divides the context of a completion that may fill it, and whose prompt vLLM is to cut.
// Some versions take the limit off the context first, and would leave nothing of the prompt.
func (s *Server) makeRoomForCut(ctx context.Context, id *identity, r *sdk.Request) {
	if id.kind != vLLM || r.Chat != nil || r.Active["truncate_prompt_tokens"] == "" || id.context == 0 || r.MaxTokens != sdk.Some(id.context) {
		return
	}
	keep := id.context - 1
	if asked := int(gjson.ParseBytes(r.Extra["truncate_prompt_tokens"]).Int()); asked > 0 {
		keep = min(keep, asked)
	}
	if prompt, err := id.prompt(r.Prompt); err == nil {
		keep = min(keep, cmp.Or(s.countPrompt(ctx, id, prompt), keep))
	}
	r.Extra["truncate_prompt_tokens"], r.MaxTokens = json.RawMessage(strconv.Itoa(keep)), sdk.Some(id.context-keep)
}

// lower lowers max_tokens if err says that it is too large, and reports whether it did. Tacho's own engines would end
// the reply at the context instead. It never raises the client's limit.
func (s *Server) lower(ctx context.Context, id *identity, a *attempt, body object, err error) bool {
	f, ok := errors.AsType[*failure](err)
	if ok && a.Chat == nil {
		f.restoreContext(a.MaxTokens.Or(0), id.context)
	}
	if !ok || !f.blamesLimit || a.lowerings == maxLowerings {
		return false
	}
	limit, limited := a.MaxTokens.Get()
	overflows := f.typed.Kind == sdk.ContextLength
	if overflows && f.typed.PromptTokens == 0 && f.typed.ContextTokens > 0 && a.Chat == nil && id.kind == vLLM {
		if prompt := s.countPrompt(ctx, id, body["prompt"]); prompt > 0 {
			f.typed = sdk.ContextLengthError(prompt, f.typed.ContextTokens)
		}
	}
	switch {
	case f.typed.PromptTokens > 0:
		// Some want a token to spare.
		room := f.typed.ContextTokens - f.typed.PromptTokens - 1
		if room < 1 || limited && room >= limit {
			return false
		}
		a.MaxTokens = sdk.Some(room)
	case limit <= 1:
		return false
	case f.ceiling > 0 && f.ceiling < limit:
		a.MaxTokens = sdk.Some(f.ceiling)
	case overflows && (a.Chat != nil || id.kind == tabby):
		a.MaxTokens = sdk.Opt[int]{}
	default:
		// The message does not say how much room there is, so the limit is halved. A refusal costs the server no
		// compute.
		a.MaxTokens = sdk.Some(min(limit/2, cmp.Or(f.typed.ContextTokens, anyContext)))
	}
	a.lowerings++
	return true
}

// restoreContext corrects the context length in a refusal from vLLM 0.11 and similar versions, which report the context
// minus max_tokens.
func (f *failure) restoreContext(limit, known int) {
	groups := remainderWording.FindStringSubmatch(f.overflow)
	if groups == nil {
		return
	}
	left, _ := strconv.Atoi(groups[1])
	if prompt, _ := strconv.Atoi(groups[2]); known == 0 || left != known {
		f.typed, f.blamesLimit = sdk.ContextLengthError(prompt, left+limit), true
	}
}

// countPrompt returns the number of tokens in a completion's prompt on vLLM, or 0. vLLM's refusal does not give it,
// since it stops counting at the limit.
func (s *Server) countPrompt(ctx context.Context, id *identity, prompt any) int {
	if ids, ok := prompt.([]any); ok {
		return len(ids)
	}
	reply, _ := s.fetch(ctx, s.Address.root+"/tokenize", object{"model": id.model, "prompt": prompt}, maxTokenizedBytes)
	return count(reply, "count").Or(0)
}
