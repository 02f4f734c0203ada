package sdk

import "context"

// Scorer is a [Backend] that tells how likely its model finds a prompt.
type Scorer interface {
	// Score is Generate with more events: between [Started] and the first [Delta], a [Scored] for each token
	// of the prompt after the first, in order. A token that ends the reply is reported too, as a control token.
	// With MaxTokens 0 it only scores.
	//
	// emit may block for long. Meanwhile the engine serves its other requests, and holds few distributions.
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
	// Distribution holds, by id, the log probability that each token has in this place.
	Distribution []float32
}

func (Scored) event() {}
