package sdk

// Request asks for one sequence. Tacho has checked it against the engine's [Info] and Params.
type Request struct {
	// ID is the one in the reply's header and in the log. The sequences of one API call share it.
	ID     string
	Prompt Prompt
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
	// CacheScope names who is asking. A prefix computed in one scope is never reused in another.
	CacheScope string
	Extra      Values
}

// Prompt is the whole input, BOS included. It is cut only at control tokens,
// so each part can be tokenized alone.
type Prompt []Part

// Part is a piece of a prompt, with exactly one field set.
type Part struct {
	// Text is ordinary text. An engine never looks for control tokens in it.
	Text string
	// Control is the spelling of one token from [Vocab].
	Control string
	// Tokens are ids, each inside the vocabulary.
	Tokens []int32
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
