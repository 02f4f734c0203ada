package sdk

import "encoding/json"

// Request asks for one sequence. Tacho has checked it against the engine's [Info] and Params.
type Request struct {
	// ID is the one in the reply's header and in the log. The sequences of one API call share it.
	ID string
	// Exactly one of Prompt, Chat and Infill is set.
	Prompt Prompt
	Chat   *Chat
	Infill *Infill
	// MaxTokens limits the reply. A reply also ends, with [FinishLength], where the context does.
	MaxTokens Opt[int]
	// Stop holds non-empty strings that end the reply and are not part of it.
	Stop     []string
	Sampling Sampling
	// IgnoreEOS forbids sampling any end-of-generation token.
	IgnoreEOS bool
	// Logprobs asks for each token's log probability, and for that many of the likeliest alternatives.
	Logprobs Opt[int]
	// Prediction is text that the reply is likely to repeat. It is a hint for drafting, and never changes the reply.
	Prediction string
	// CacheScope identifies who may share the request's cache entries. The engine must never reuse a prefix or a reply
	// of one scope in another, even as a draft.
	CacheScope string
	// Tenant is an opaque name for the caller's API key. It is empty on a server with no keys.
	Tenant     string
	Priority   Priority
	Constraint Constraint
	Reasoning  Reasoning
	// Adapters are those to apply. With none, the base model answers.
	Adapters []Adapter
	Extra    Extra
	// Active is set for an engine with AnyParams. It lists the keys of Extra that Tacho knows to change the reply at
	// the values sent, and the engine should honour or refuse each of them. It maps a key's usual name, such as
	// "typical_p", to its spelling in Extra.
	Active map[string]string
}

// Adapter chooses one of [Info.Adapters].
type Adapter struct {
	ID    int
	Scale float64
}

// Extra holds the request's keys that the plugin asked for, each value as the client wrote it.
type Extra map[string]json.RawMessage

// Decode stores the values in the struct that dst points to, as [Values.Decode] does.
func (e Extra) Decode(dst any) error { return decodeInto(dst, e) }

// Prompt is the whole input, BOS included. It is cut only at control tokens,
// so each part can be tokenized alone.
type Prompt []Part

// Part is a piece of a prompt, with exactly one of its first four fields set.
type Part struct {
	// Text is ordinary text. An engine must never look for control tokens in it.
	Text string
	// Control is the spelling of one token from [Vocab].
	Control string
	// Tokens are ids, each inside the vocabulary.
	Tokens []int32
	// Image is the bytes of an image file, which Tacho has not checked. The engine adds the tokens that its model
	// expects around an image.
	Image []byte
	// AddedBOS marks a Control that Tacho added for [Vocab.AddBOS]. A tokenizer that adds a space only before the first
	// text should treat the text after it as the first.
	AddedBOS bool
}

// Sampling holds the sampling parameters that every engine gets. An absent value leaves the engine's default in force.
// Declare any others in [Plugin.Params].
type Sampling struct {
	// A Temperature of 0 picks the likeliest token.
	Temperature Opt[float64]
	// A TopK of 0 keeps every candidate.
	TopK             Opt[int]
	TopP             Opt[float64]
	MinP             Opt[float64]
	RepeatPenalty    Opt[float64]
	PresencePenalty  Opt[float64]
	FrequencyPenalty Opt[float64]
	// LogitBias is added to the logits of these token ids. Negative infinity bans one.
	LogitBias map[int32]float64
	Seed      Opt[uint64]
}
