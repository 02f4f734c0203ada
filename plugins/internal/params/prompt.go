package params

import (
	"context"

	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// Tokenize tokenizes the prompt, truncated if the request asks for that. It refuses one of more than maxContext tokens.
func (p *Params) Tokenize(ctx context.Context, r *sdk.Request, v *vocab.Vocab, maxContext int) (_ vocab.Input, err error) {
	prompt, room := r.Prompt, maxContext-r.MaxTokens.Or(1)
	if room < 1 {
		room = maxContext - 1 // A max_tokens that can never be met is no reason to drop the whole prompt.
	}
	// A prompt that would still exceed the context after truncation is refused, so there is no need to truncate it.
	if limit := p.Limit(room); limit > 0 && limit <= maxContext {
		if prompt, err = v.Truncate(ctx, prompt, p.Truncation, limit); err != nil {
			return vocab.Input{}, err
		}
	}
	return v.TokenizeWithin(ctx, prompt, maxContext)
}
