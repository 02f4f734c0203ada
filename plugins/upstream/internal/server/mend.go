package server

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// hints are the keys, of a request or of its messages, that a reply can do without. Agents send them to any model,
// and some servers refuse what Tacho's own engines would ignore. The last is the dearest, as the counts go with it.
var hints = []string{
	"reasoning_effort", "thinking_token_budget", "think", "reasoning_content", "parallel_tool_calls", "prediction", "name", "stream_options",
}

// lateSystemWording is how chat templates refuse a system message that is not the first.
var lateSystemWording = regexp.MustCompile(`(?i)system (message|role)|roles (must alternate|are supported)`)

// attempt is a request, less what the upstream has refused of it so far.
type attempt struct {
	sdk.Request
	omitted          []string
	clamped, renamed bool
}

// edit changes a body as the refusals have asked.
func (a *attempt) edit(body object) {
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

// mend reports whether it has changed what err blames in the body. It makes no change twice.
func (a *attempt) mend(body object, err error) bool {
	f, ok := errors.AsType[*failure](err)
	if !ok || f.typed.Kind == sdk.Overloaded || f.typed.Kind == sdk.Unavailable {
		return false
	} else if f.typed.Kind == sdk.ContextLength {
		return f.blamesLimit && a.clamp(f.typed)
	}
	// A template spells a key with spaces.
	said := strings.ReplaceAll(strings.ToLower(f.typed.Message+" "+f.typed.Param), " ", "_")
	if a.Chat != nil && lateSystemWording.MatchString(f.typed.Message) {
		if chat, changed := lateSystemAsUser(a.Chat); changed {
			a.Chat = chat
			return true
		}
	}
	if body["max_tokens"] != nil && strings.Contains(said, "use_'max_completion_tokens'") {
		a.renamed = true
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

// clamp lowers a limit that is beyond the room left, as Tacho's own engines do.
func (a *attempt) clamp(overflow *sdk.Error) bool {
	// Some want a token to spare.
	switch room := overflow.ContextTokens - overflow.PromptTokens - 1; {
	case a.clamped:
		return false
	case overflow.PromptTokens == 0 && a.Chat != nil && a.MaxTokens.IsSet():
		// With no limit, a chat runs to the end of the context.
		a.MaxTokens, a.clamped = sdk.Opt[int]{}, true
	case overflow.PromptTokens > 0 && room > 0 && room < a.MaxTokens.Or(room+1):
		a.MaxTokens, a.clamped = sdk.Some(room), true
	}
	return a.clamped
}
