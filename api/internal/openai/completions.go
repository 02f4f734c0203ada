package openai

import (
	"unicode/utf8"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

func readCompletion(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	r := wire.ReadCommon(body)
	r.Prompts = wire.ReadPrompts(body.Get("prompt"))
	wire.ReadFormat(r, body.Get("response_format"), false)
	r.Echo = body.Get("echo").Bool()
	if suffix := body.Get("suffix"); !suffix.IsEmpty() {
		readSuffix(suffix, r)
	}
	// Here logprobs is a count, but some clients send the chat route's boolean.
	if logprobs := body.Get("logprobs"); logprobs.IsNumber() {
		r.Logprobs = logprobs.Int(0, wire.MaxTopLogprobs)
	} else if n := body.Get("top_logprobs", "n_probs").Int(0, wire.MaxTopLogprobs).Or(0); logprobs.Bool() || n > 0 {
		r.Logprobs = sdk.Some(n)
	}
	e := newEncoder(&textEndpoint{echo: r.Echo, offsets: map[int]int{}}, body, r, meta)
	if bestOf := body.Get("best_of"); bestOf.Int(0, wire.MaxChoices).Or(0) > r.N {
		bestOf.Unsupported("above n is not supported")
	}
	r.Unknown = body.Unread()
	return r, e
}

// readSuffix turns the request into an infill, whose prefix is its one prompt.
func readSuffix(suffix wire.Value, r *infer.Request) {
	switch {
	case r.Echo:
		suffix.Unsupported("cannot go with echo")
	case len(r.Prompts) != 1 || len(r.Prompts[0]) != 1 || r.Prompts[0][0].Tokens != nil:
		suffix.Unsupported("needs a prompt that is one string")
	default:
		r.Infill, r.Prompts = &infer.Infill{Prefix: r.Prompts[0][0].Text, Suffix: suffix.Text()}, nil
	}
}

type textEndpoint struct {
	echo bool
	// offsets counts the characters of each choice so far.
	offsets map[int]int
}

func (*textEndpoint) names() (idPrefix, whole, chunk string) {
	return "cmpl-", "text_completion", "text_completion"
}

func (*textEndpoint) opening() (choice, bool) { return choice{}, false }

func (*textEndpoint) blank() choice { return choice{Text: new("")} }

func (*textEndpoint) delta(t infer.Text) choice { return choice{Text: new(t.Text)} }

func (*textEndpoint) whole(c infer.Choice) choice { return choice{Text: new(c.Join(infer.TextBlock))} }

func (t *textEndpoint) logprobs(index int, prompt *infer.Prompt, tokens []infer.Token) any {
	l := textLogprobs{[]string{}, []*float64{}, []map[string]float64{}, []int{}, wire.Logprobs(tokens)}
	if prompt != nil {
		for i, token := range prompt.Tokens {
			l.add(token, prompt.Offsets[i])
		}
		l.TokenLogprobs[0], l.TopLogprobs[0] = nil, nil
		t.offsets[index] = utf8.RuneCountInString(prompt.Text)
	}
	for _, token := range tokens {
		// Evaluation harnesses drop the last entry of an echo as the generated token, so even EOS needs one.
		if t.echo || !token.Control {
			l.add(token, t.offsets[index])
		}
		for _, b := range token.Bytes {
			if utf8.RuneStart(b) && !token.Control {
				t.offsets[index]++
			}
		}
	}
	return l
}

func (l *textLogprobs) add(token infer.Token, offset int) {
	entry, top := wire.NewTokenLogprob(token), map[string]float64{}
	// The token itself is listed even if it is not among the likeliest, as OpenAI does.
	for _, alternative := range append(entry.Top, entry.Logprob) {
		// All partial characters are spelled U+FFFD. Keep the likeliest, which comes first.
		if _, seen := top[alternative.Token]; !seen {
			top[alternative.Token] = alternative.Logprob
		}
	}
	l.Tokens, l.TokenLogprobs = append(l.Tokens, entry.Token), append(l.TokenLogprobs, new(entry.Logprob.Logprob))
	l.TopLogprobs, l.TextOffset = append(l.TopLogprobs, top), append(l.TextOffset, offset)
}
