package server

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// hints are the keys, of a request or of its messages, that a reply can do without. Agents send them to any model, and
// some servers refuse what Tacho's own engines would ignore. stream_options is dropped last, since the token counts
// depend on it.
var hints = []string{
	"reasoning_effort", "thinking_token_budget", "think", "reasoning_content", "parallel_tool_calls", "prediction",
	"service_tier", "priority", "safety_identifier", "name", "stream_options",
}

// lateSystemWording is how chat templates refuse a system message that is not the first.
var lateSystemWording = regexp.MustCompile(`(?i)system (message|role)|roles (must alternate|are supported)`)

// attempt is a request, less what the upstream has refused of it so far.
type attempt struct {
	sdk.Request
	omitted   []string
	renamed   bool
	lowerings int
	// effort takes the place of a refused level.
	effort string
}

// edit applies the adjustments so far to a body.
func (a *attempt) edit(body object) {
	if a.effort != "" {
		body["reasoning_effort"] = a.effort
	}
	for _, o := range withMessages(body) {
		for _, key := range a.omitted {
			delete(o, key)
		}
	}
	if limit, ok := body["max_tokens"]; ok && a.renamed {
		body["max_completion_tokens"] = limit
		delete(body, "max_tokens")
	}
}

func withMessages(body object) []object {
	messages, _ := body["messages"].([]object)
	return append([]object{body}, messages...)
}

// adjust changes the part of the request that err complains of, and reports whether it did. It never makes the same
// change twice.
func (a *attempt) adjust(body object, err error) bool {
	f, ok := errors.AsType[*failure](err)
	if !ok || f.typed.Kind == sdk.Overloaded || f.typed.Kind == sdk.Unavailable || f.typed.Kind == sdk.ContextLength {
		return false
	}
	// A template spells a key with spaces.
	said := strings.ReplaceAll(strings.ToLower(f.typed.Message+" "+f.typed.Param), " ", "_")
	if a.Chat != nil && lateSystemWording.MatchString(f.typed.Message) {
		if chat, changed := lateSystemAsUser(a.Chat); changed {
			a.Chat = chat
			return true
		}
	}
	if a.Chat != nil && turnsWording.MatchString(f.typed.Message) {
		if chat, changed := alternating(a.Chat); changed {
			a.Chat = chat
			return true
		}
	}
	if refused, ok := body["reasoning_effort"].(string); ok && a.effort == "" {
		if a.effort = nearestEffort(refused, f.typed.Message+" "+f.typed.Param); a.effort != "" {
			return true
		}
	}
	if body["max_tokens"] != nil && strings.Contains(said, "use_'max_completion_tokens'") {
		a.renamed = true
		return true
	}
	if a.Chat != nil && body["chat_template_kwargs"] != nil && strings.Contains(said, "not_supported_for_mistral") {
		// vLLM's Mistral tokenizers have no template, so no variable means anything. They think by the effort alone.
		if thinks := gjson.GetBytes(a.Chat.Kwargs, "enable_thinking"); thinks.IsBool() && (a.Chat.Effort == "" || !thinks.Bool()) {
			a.Chat = new(*a.Chat)
			a.Chat.Effort = map[bool]string{false: "none", true: "high"}[thinks.Bool()]
		}
		a.omitted = append(a.omitted, "chat_template_kwargs")
		return true
	}
	for _, key := range hints {
		if strings.Contains(said, key) && slices.ContainsFunc(withMessages(body), func(o object) bool { return o[key] != nil }) {
			a.omitted = append(a.omitted, key)
			return true
		}
	}
	return false
}
