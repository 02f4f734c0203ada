package infer

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// Prompt is a raw prompt as it is echoed.
type Prompt struct {
	// Text is what the client wrote, with token ids spelled out.
	Text string
	// Tokens is set if the request asked for log probabilities. It has every token, though the first has no
	// probability.
	Tokens []Token
	// Offsets gives the character of Text at which each token begins.
	Offsets []int
}

// echo builds a Prompt. The first choice for that prompt fills it in, and the others share it.
type echo struct {
	Prompt
	instance *pool.Instance
	raw      RawPrompt
	// copies is the number of choices that repeat it.
	copies int
	// done is closed once Prompt is complete.
	done chan struct{}
}

func canEcho(r *Request, abilities sdk.Abilities) bool {
	if r.Logprobs.IsSet() {
		return abilities.Scorer && abilities.Tokenizer
	}
	return abilities.Tokenizer || !slices.ContainsFunc(slices.Concat(r.Prompts...), func(p sdk.Part) bool { return len(p.Tokens) > 0 })
}

// admitScoring refuses a prompt of that length if the reply would grow too large.
func (c *choice) admitScoring(tokens int) error {
	if !c.fitsLogprobs(tokens * c.echo.copies) {
		return refusal(sdk.Invalid, "echo", "echo may return at most %d log probabilities: send fewer prompts, or lower logprobs", maxLogprobs)
	}
	return nil
}

// sendEcho emits the prompt, if that is wanted and not yet done.
func (c *choice) sendEcho(ctx context.Context) error {
	if c.echo == nil || c.prompt != nil {
		return nil
	}
	if c.leader == nil {
		if err := c.echo.complete(ctx, &c.request); err != nil {
			return err
		}
	}
	c.prompt = &c.echo.Prompt
	c.run.emit(Echoed{c.index, c.prompt})
	return nil
}

func (e *echo) add(s sdk.Scored) {
	e.Tokens = append(e.Tokens, Token{Token: sdk.Token{ID: s.ID, Logprob: s.Logprob, Top: s.Top}})
}

// complete fills in the prompt's text and tokens. sent is the request that the engine has accepted.
func (e *echo) complete(ctx context.Context, sent *sdk.Request) error {
	var text strings.Builder
	for _, part := range e.raw {
		if text.WriteString(part.Text); len(part.Tokens) > 0 {
			pieces, err := e.instance.Backend.(sdk.Tokenizer).Detokenize(ctx, part.Tokens)
			if err != nil {
				return err
			}
			text.Write(slices.Concat(pieces...))
		}
	}
	e.Text = string([]rune(text.String())) // Each invalid byte becomes one U+FFFD, as the offsets count it.
	if sent.Logprobs.IsSet() {
		if err := e.spellTokens(ctx, sent.Prompt, text.String()); err != nil {
			return err
		}
	}
	close(e.done)
	return nil
}

func (e *echo) spellTokens(ctx context.Context, prompt sdk.Prompt, text string) error {
	tokenizer := e.instance.Backend.(sdk.Tokenizer)
	ids, err := tokenizer.Tokenize(ctx, prompt)
	if err != nil {
		return err
	}
	pieces, err := tokenizer.Detokenize(ctx, ids)
	if err != nil {
		return err
	}
	if len(pieces) != len(e.Tokens)+1 {
		return sdk.Errorf(sdk.Internal, "the engine scored %d tokens of a prompt of %d", len(e.Tokens), len(pieces))
	}
	e.Tokens = slices.Insert(e.Tokens, 0, Token{Token: sdk.Token{ID: ids[0]}})
	for i, piece := range pieces {
		e.Tokens[i].Bytes = piece
	}
	if bos := prompt[0].Control; bos != "" && !strings.HasPrefix(text, bos) {
		pieces[0] = nil // Tacho added it, so it is not in the text.
	}
	e.Offsets = offsets(text, pieces)
	return nil
}

// offsets finds the character at which each piece begins. The pieces need not add up to the text: a tokenizer
// may put a space before a word, drop those beside a control token, or normalize a character.
func offsets(text string, pieces [][]byte) []int {
	const lookAhead = 32
	var (
		all                     []int
		at, counted, characters int
	)
	for _, p := range pieces {
		piece, rest := string(p), text[at:]
		if bare := strings.TrimPrefix(piece, " "); !strings.HasPrefix(rest, piece) && strings.HasPrefix(rest, bare) {
			piece = bare
		}
		skipped := strings.Index(rest[:min(len(rest), lookAhead+len(piece))], piece)
		if skipped < 0 {
			skipped, piece = 0, ""
		}
		for at += skipped; counted < at; characters++ {
			_, size := utf8.DecodeRuneInString(text[counted:])
			counted += size
		}
		all, at = append(all, characters), at+len(piece)
	}
	return all
}
