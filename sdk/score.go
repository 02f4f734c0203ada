package sdk

import "context"

// Scorer is a [Backend] that tells how likely its model finds a prompt.
type Scorer interface {
	// Score is Generate with more events. Between [Started] and the first [Delta], it must send a [Scored] for each
	// token of the prompt after the first, in order. It also reports a token that ends the reply, as a control token.
	// With a MaxTokens of 0 it only scores.
	//
	// emit may block for a long time. Meanwhile the engine must go on serving other requests, and must not pile up
	// distributions.
	Score(ctx context.Context, r *Request, s Scoring, emit func(Event) error) (Result, error)
}

// Scoring says what each [Scored] holds beside its token's log probability.
type Scoring struct {
	// Top is the number of likeliest alternatives.
	Top          int
	Distribution bool
}

// Scored is a token of the prompt, as the model rates it after those before it.
type Scored struct {
	ID      int32
	Logprob float64
	Top     []Candidate
	// Distribution holds the log probability of every token at this position, by id.
	Distribution []float32
}

func (Scored) event() {}
