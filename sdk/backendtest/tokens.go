package backendtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

func (s *session) tokenize(ctx context.Context, prompt sdk.Prompt) ([]int32, error) {
	ids, err := s.backend.(sdk.Tokenizer).Tokenize(ctx, prompt)
	if err != nil {
		return nil, fmt.Errorf("in Tokenize: %w", err)
	}
	return ids, nil
}

func (s *session) checkTokenizer(ctx context.Context) error {
	if !s.info.Abilities.Tokenizer {
		return notDeclared
	}
	const text = "the sailor told long stories"
	ids, err := s.tokenize(ctx, s.prompt(text))
	if err != nil {
		return err
	}
	pieces, err := s.backend.(sdk.Tokenizer).Detokenize(ctx, ids)
	if err != nil {
		return fmt.Errorf("in Detokenize: %w", err)
	}
	// An embedding model's tokenizer may not keep white space.
	if len(pieces) != len(ids) || s.noText == "" && !bytes.Contains(slices.Concat(pieces...), []byte(text)) {
		return fmt.Errorf("%q became the ids %v, and those the pieces %q. Give each id its bytes", text, ids, pieces)
	}
	if err := s.checkControlTokens(ctx); err != nil || s.noText != "" {
		return err
	}
	request := s.request("", 1)
	request.Chat, request.Prompt = nil, s.prompt(text)
	r, err := s.generate(ctx, request)
	if err == nil && r.Usage.Known() && r.Usage.Prompt != len(ids) {
		return fmt.Errorf("a prompt has %d tokens in Tokenize and %d in Generate. Tacho adds BOS, so add nothing", len(ids), r.Usage.Prompt)
	}
	return err
}

func (s *session) checkControlTokens(ctx context.Context) error {
	control := s.info.Vocab.Control
	for _, spelling := range control[:min(len(control), 8)] {
		ids, err := s.tokenize(ctx, sdk.Prompt{{Control: spelling}})
		if err != nil {
			return err
		} else if len(ids) != 1 {
			return fmt.Errorf("the control token %q became the ids %v, and should be one", spelling, ids)
		}
		text, err := s.tokenize(ctx, sdk.Prompt{{Text: spelling}})
		if err != nil {
			return err
		} else if slices.Contains(text, ids[0]) {
			return fmt.Errorf("the text %q became that control token, so a user could forge a turn. Never look for control tokens in Text", spelling)
		}
	}
	return nil
}

// ordinaryID is in the middle of any vocabulary's printable tokens.
func (s *session) ordinaryID(n int) int32 {
	if size := s.info.Vocab.Size; size > 0 {
		return int32(min(size/3, 5000) + n)
	}
	return int32(5000 + n)
}

func (s *session) checkTokenPrompts(ctx context.Context) error {
	if !s.info.Abilities.TokenPrompts {
		return notDeclared
	}
	request, ids := s.request("", 1), []int32{s.ordinaryID(0), s.ordinaryID(1), s.ordinaryID(2)}
	request.Chat, request.Prompt = nil, sdk.Prompt{{Tokens: ids}}
	r, err := s.generate(ctx, request)
	if err == nil && r.Usage.Known() && r.Usage.Prompt != len(ids) {
		return fmt.Errorf("a prompt of %d token ids was counted as %d tokens. Take the ids as they are", len(ids), r.Usage.Prompt)
	}
	return err
}

func (s *session) checkLogprobs(ctx context.Context) error {
	if !s.info.Abilities.Logprobs {
		return notDeclared
	}
	const top = 3
	request := s.longRequest(openings[0], 4)
	request.Logprobs = sdk.Some(top)
	r, err := s.generate(ctx, request)
	switch {
	case err != nil:
		return err
	case r.text == "":
		return skip("the reply was empty")
	case len(r.tokens) == 0:
		return fmt.Errorf("%v was asked for logprobs, but its deltas list no Tokens", r)
	}
	for _, t := range r.tokens {
		if err := checkLogprob(t.Logprob, t.Top, top); err != nil {
			return fmt.Errorf("in %v, %w", r, err)
		}
	}
	return nil
}

func checkLogprob(logprob float64, top []sdk.Candidate, asked int) error {
	const rounding = 0.01
	if len(top) != asked {
		return fmt.Errorf("a token has %d candidates in Top, and %d were asked for", len(top), asked)
	}
	total := 0.0
	for i, c := range top {
		if total += math.Exp(c.Logprob); i > 0 && c.Logprob > top[i-1].Logprob {
			return errors.New("a token's Top is out of order. Put the likeliest first")
		}
	}
	if possible := total <= 1+rounding && logprob <= top[0].Logprob+rounding; !possible {
		return fmt.Errorf("a token has Logprob %.3g, its likeliest candidate %.3g, and all of them together a probability of %.3g. "+
			"Give the logarithms of the softmax", logprob, top[0].Logprob, total)
	}
	return nil
}

func (s *session) checkLogitBias(ctx context.Context) error {
	if !s.info.Abilities.LogitBias {
		return notDeclared
	}
	var texts []string
	for _, id := range []int32{s.ordinaryID(0), s.ordinaryID(1)} {
		request := s.request(openings[0], 2)
		request.Sampling.LogitBias = map[int32]float64{id: 100}
		r, err := s.generate(ctx, request)
		if err != nil {
			return err
		}
		if len(r.tokens) > 0 && r.tokens[0].ID != id {
			return fmt.Errorf("%v begins with token %d, though %d had a bias of 100", r, r.tokens[0].ID, id)
		}
		texts = append(texts, r.text)
	}
	if texts[0] == texts[1] && strings.Trim(texts[0], "\uFFFD") != "" {
		return fmt.Errorf("the reply is %q whichever token has a bias of 100", texts[0])
	}
	return nil
}

func (s *session) checkIgnoreEOS(ctx context.Context) error {
	abilities := s.info.Abilities
	if !abilities.IgnoreEOS {
		return notDeclared
	}
	request := s.longRequest("Reply with one word only.", 24)
	// Where it can, the request makes sure that the model would rather end.
	if eos := s.info.Vocab.EOS; abilities.LogitBias && abilities.Tokenizer && slices.Contains(s.info.Vocab.Control, eos) {
		ids, err := s.tokenize(ctx, sdk.Prompt{{Control: eos}})
		if err != nil || len(ids) == 0 {
			return err
		}
		request.MaxTokens, request.Sampling.LogitBias = sdk.Some(4), map[int32]float64{ids[0]: 100}
	}
	r, err := s.generate(ctx, request)
	if err == nil && r.Finish.Reason != sdk.FinishLength {
		return fmt.Errorf("%v had IgnoreEOS, so it should run to its limit and end with FinishLength", r)
	}
	return err
}

func (s *session) checkScorer(ctx context.Context) error {
	if !s.info.Abilities.Scorer {
		return notDeclared
	}
	const top = 2
	request := s.request("", 0)
	request.Chat, request.Prompt = nil, s.prompt(openings[2])
	r, err := observe(ctx, func(ctx context.Context, request *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
		return s.backend.(sdk.Scorer).Score(ctx, request, sdk.Scoring{Top: top}, emit)
	}, request)
	if err != nil {
		return err
	}
	scored := 0
	for _, event := range r.events {
		if e, ok := event.(sdk.Scored); ok {
			if err := checkLogprob(e.Logprob, e.Top, top); err != nil {
				return fmt.Errorf("in a scored prompt, %w", err)
			}
			scored++
		}
	}
	if scored != r.Usage.Prompt-1 {
		return fmt.Errorf("a prompt of %d tokens got %d Scored events. Score every token but the first, cached or not", r.Usage.Prompt, scored)
	}
	return nil
}
