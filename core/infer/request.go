package infer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Call says who asked, and when.
type Call struct {
	ID, API string
	Arrived time.Time
	Caller  Caller
	// Priority is the caller's, unless the request asked for a lower one.
	Priority sdk.Priority
	// KeepAlive is how long the request wants its model to stay loaded afterwards.
	KeepAlive sdk.Opt[time.Duration]
}

func (c Call) record(model string, err error) report.Record {
	return report.Record{ID: c.ID, API: c.API, Key: c.Caller.Key, Priority: c.Priority, Arrived: c.Arrived, Model: model, Err: err}
}

// Caller is the API key that a request came with. On a server without keys, everyone is an admin with no name.
type Caller struct {
	Key string
	// Digest is the SHA-256 of the key's secret.
	Digest [sha256.Size]byte
	// Admin may manage the models, and read other keys' requests.
	Admin bool
	// Models limits the caller to these models and presets. Empty means all.
	Models []string
	// Priority is the highest that its requests may have.
	Priority sdk.Priority
}

// tenant identifies the key to an engine, without revealing its name.
func (c Caller) tenant() string {
	if c.Key == "" {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "tenant %q %x", c.Key, c.Digest)))
}

// mayUse reports whether the key allows the model. Allowing a model allows all its presets.
func (c Caller) mayUse(m *pool.Model) bool {
	return len(c.Models) == 0 || slices.Contains(c.Models, m.Name) || slices.Contains(c.Models, m.Target)
}

// Request asks for N replies to a chat, or to each of several prompts.
type Request struct {
	// Model is a name, a preset, an alias, or empty for the default.
	Model string
	Chat  *sdk.Chat
	// ChatKey is the request's key that holds the chat, unless that is messages.
	ChatKey string
	Prompts []RawPrompt
	// Infill is set instead of Chat and Prompts.
	Infill *Infill
	// Context holds the tokens of an earlier [Reply.Context], which the Chat continues. WantsContext asks for this
	// reply's.
	Context      []int32
	WantsContext bool
	// DropsTurns allows leaving out the oldest turns of a Chat that is too long. dropped counts the messages that were
	// left out, and their estimated tokens.
	DropsTurns bool
	dropped    struct{ messages, tokens int }
	// N below 1 counts as 1.
	N int
	// A MaxTokens of −1 means no limit, whatever the model's default.
	MaxTokens sdk.Opt[int]
	Stop      []string
	Sampling  sdk.Sampling
	// TextBias adds to Sampling.LogitBias, for each token of these texts.
	TextBias  map[string]float64
	IgnoreEOS bool
	// NoBOS adds no BOS to the prompt, and ShowControl leaves control tokens in the reply's text.
	NoBOS, ShowControl bool
	Logprobs           sdk.Opt[int]
	// Echo gives each of Prompts back before its replies. With Logprobs, the prompt's tokens are scored.
	Echo bool
	// Prediction is text that the reply is likely to repeat.
	Prediction string
	// CacheSalt narrows the caller's cache scope to the requests with the same salt.
	CacheSalt string
	// Explain asks where the time went, and why the prompt missed the cache. MessagePaths has the path of each of the chat's
	// messages in the client's request, unless that is messages[i].
	Explain      bool
	MessagePaths []string
	// Format constrains the answer, and FormatKey is the request's key that asked for it.
	Format    sdk.Constraint
	FormatKey string
	// PrefersStrict makes Format strict where a native engine can enforce all of it.
	PrefersStrict bool
	// A ThinkingBudget of −1 means no limit, whatever the model's default.
	ThinkingBudget sdk.Opt[int]
	Adapters       []Adapter
	Params
}

// RawPrompt is a prompt that the client has formatted itself, so the spellings of control tokens in its text are
// control tokens. Its parts are text or token ids.
type RawPrompt []sdk.Part

// Choices is the number of replies.
func (r *Request) Choices() int { return max(len(r.Prompts), 1) * max(r.N, 1) }

// truncates reports that the engine is to cut a long prompt.
func (r *Request) truncates() bool {
	return slices.ContainsFunc(r.Keys, func(key Key) bool { return key.Name == "truncate_prompt_tokens" })
}

// cacheScope names the part of the cache that the request may use. It depends on the key's secret too, since a key's
// name may pass to someone else.
func (r *Request) cacheScope(caller Caller) string {
	if caller.Key == "" && r.CacheSalt == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %x %q", caller.Key, caller.Digest, r.CacheSalt)))
}

// promisesCalls reports that the reply must have a call, or that some calls must meet their schema.
func (r *Request) promisesCalls() bool {
	if r.Chat == nil || r.Chat.ToolChoice.Mode == sdk.ToolsNone {
		return false
	}
	return r.requiresCall() || slices.ContainsFunc(r.Chat.Tools, func(t sdk.Tool) bool { return t.Strict })
}

func (r *Request) requiresCall() bool {
	return r.Chat != nil && r.Chat.ToolChoice.Mode == sdk.ToolsRequired
}

// constraintKey names the key that asked for a constraint.
func (r *Request) constraintKey() string {
	switch {
	case r.requiresCall():
		return "tool_choice"
	case r.FormatKey != "":
		return r.FormatKey
	case r.promisesCalls():
		return "tools"
	}
	return "parallel_tool_calls"
}

// nameConstraint rewrites an engine's refusal of a constraint, so that it names the request key that held the
// constraint.
func (r *Request) nameConstraint(err error) error {
	if e, ok := errors.AsType[*sdk.Error](err); ok && e.Param == sdk.ParamConstraint {
		key := r.FormatKey
		if key == "" || r.requiresCall() {
			key = "tools"
		}
		return refusal(e.Kind, key, "%s: %v", key, err)
	}
	return err
}

// nameKey rewrites the refusal of a key, so that it has the client's spelling.
func (r *Request) nameKey(err error) error {
	e, ok := errors.AsType[*sdk.Error](err)
	if !ok {
		return err
	}
	key := r.Spellings[e.Param]
	if e.Param == "grammar" || e.Param == "regex_pattern" {
		key = r.FormatKey
	}
	if key == "" || key == e.Param {
		return err
	}
	return refusal(e.Kind, key, "%s: %v", key, err)
}

// nameChat rewrites the refusal of a chat, so that it names the request key that held the chat.
func (r *Request) nameChat(err error) error {
	if e, ok := errors.AsType[*sdk.Error](err); ok && e.Param == "messages" && r.ChatKey != "" {
		return refusal(e.Kind, r.ChatKey, "%v", err)
	}
	return err
}
