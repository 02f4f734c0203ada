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
	// CacheScope names who is asking. A prefix or a reply of one scope is never reused in another, even as a draft.
	CacheScope string
	// Tenant stands for the caller's key, and says nothing else of it. It is empty on a server with no keys.
	Tenant     string
	Priority   Priority
	Constraint Constraint
	Reasoning  Reasoning
	// Adapters are those to apply. With none, the base model answers.
	Adapters []Adapter
	Extra    Extra
	// Active is for an engine with AnyParams, which should honour or refuse each of these. It maps a key's usual name,
	// such as "typical_p", to its spelling in Extra, for the keys that Tacho knows to change the reply at that value.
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
	// Text is ordinary text. An engine never looks for control tokens in it.
	Text string
	// Control is the spelling of one token from [Vocab].
	Control string
	// Tokens are ids, each inside the vocabulary.
	Tokens []int32
	// Image is a file's bytes, unchecked. The engine puts its model's marks around it.
	Image []byte
	// AddedBOS marks a Control that the server added for [Vocab.AddBOS]. To a tokenizer that puts a space only
	// before the first text, the text after it is still the first.
	AddedBOS bool
}

// Sampling chooses among a model's candidates. An absent value leaves the engine's default in force.
type Sampling struct {
	// Temperature 0 picks the likeliest token.
	Temperature Opt[float64]
	// TopK 0 keeps every candidate.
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
