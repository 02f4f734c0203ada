package infer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Vocabulary is a loaded model's template and tokenizer, for the routes that generate nothing.
type Vocabulary struct {
	model       *pool.Model
	instance    *pool.Instance
	service     *Service
	call        Call
	reservation *reservation
	clock       *report.ModelClock
}

// WithVocabulary loads the named model, and keeps it loaded while use runs.
func (s *Service) WithVocabulary(ctx context.Context, call Call, name string, use func(context.Context, *Vocabulary) (any, error)) (any, error) {
	model, err := s.Find(call.Caller, name)
	if err != nil {
		return nil, err
	}
	ctx, reservation, err := s.admit(ctx, call, model, 1, estimate{free: true})
	if err != nil {
		return nil, err
	}
	defer reservation.release()
	clock := new(report.ModelClock)
	instance, err := call.acquire(ctx, model, clock)
	if err != nil {
		return nil, err
	}
	defer instance.Release()
	return use(ctx, &Vocabulary{model, instance, s, call, reservation, clock})
}

// Render returns the prompt that a chat request would send.
func (v *Vocabulary) Render(c *sdk.Chat) (sdk.Prompt, error) {
	turn, err := render(chatWithDefaults(c, v.model.Config.Defaults), sdk.Constraint{}, v.model, v.instance)
	return turn.Prompt, err
}

// Count returns the number of tokens in a chat's prompt. An engine that owns the template can tell only by starting a
// reply. That computes the prompt, so it is charged and gets a record.
func (v *Vocabulary) Count(ctx context.Context, r *Request) (int, error) {
	c := r.Chat
	if !v.instance.Info.Abilities.Chat {
		return v.countRendered(ctx, c)
	}
	c = chatWithDefaults(c, v.model.Config.Defaults)
	if err := v.reservation.reservePrompt(r.estimate().prompt); err != nil {
		return 0, err
	}
	ctx, run := v.service.newRun(ctx, v.call, v.reservation, v.clock, &Request{Chat: c, MaxTokens: sdk.Some(1), CacheSalt: r.CacheSalt}, v.model)
	run.finish(ctx, run.generate(ctx, v.model, v.instance))
	reply, err := run.Reply()
	if e, ok := errors.AsType[*sdk.Error](err); ok && e.PromptTokens > 0 {
		return e.PromptTokens, nil
	} else if err != nil {
		return 0, err
	} else if !reply.Figures.Known() {
		return 0, refusal(sdk.Unsupported, "model", "the %s engine of model %q does not count tokens", v.model.Engine(), v.model.Name)
	}
	return reply.Figures.Prompt, nil
}

func (v *Vocabulary) countRendered(ctx context.Context, c *sdk.Chat) (int, error) {
	var ids []int32
	prompt, err := v.Render(c)
	if err == nil {
		ids, err = v.Tokenize(ctx, prompt)
	}
	if c = withoutRefusedImages(ctx, c, err, v.instance); c != nil {
		return v.countRendered(ctx, c)
	}
	return len(ids), err
}

// Spell returns a prompt as text, without the BOS that a raw-prompt route would add again.
func (v *Vocabulary) Spell(prompt sdk.Prompt) string {
	var text strings.Builder
	for i, part := range prompt {
		if vocab := v.instance.Info.Vocab; i > 0 || !vocab.AddBOS || part.Control != vocab.BOS {
			text.WriteString(part.Control + part.Text)
		}
		if part.Image != nil {
			text.WriteString("<__media__>") // As llama-server shows one.
		}
	}
	return text.String()
}

// Parse makes a prompt of text. With bos, it begins with BOS if the model wants one. With control, the spellings of
// control tokens become those tokens.
func (v *Vocabulary) Parse(text string, bos, control bool) sdk.Prompt {
	switch controls := v.instance.ControlTokens; {
	case bos && control:
		return controls.Raw(text)
	case control:
		return controls.Cut(text)
	case bos:
		return append(controls.Raw(""), sdk.Part{Text: text})
	}
	return sdk.Prompt{{Text: text}}
}

// maxTokenizeBytes is about a million tokens. Tokenizing takes some 60 times its input in memory.
const maxTokenizeBytes = 4 << 20

// Tokenize returns a prompt's ids, never nil.
func (v *Vocabulary) Tokenize(ctx context.Context, prompt sdk.Prompt) ([]int32, error) {
	tokenizer, err := v.tokenizer()
	if err != nil {
		return nil, err
	}
	size := 0
	for _, part := range prompt {
		size += len(part.Text) + len(part.Control)
	}
	if size > maxTokenizeBytes {
		return nil, sdk.Errorf(sdk.Invalid, "the text is longer than the %d MiB that can be tokenized", maxTokenizeBytes>>20)
	}
	ids, err := tokenizer.Tokenize(ctx, prompt)
	return append([]int32{}, ids...), err
}

// Pieces returns each token's bytes.
func (v *Vocabulary) Pieces(ctx context.Context, ids []int32) ([][]byte, error) {
	tokenizer, err := v.tokenizer()
	if err != nil {
		return nil, err
	}
	if err := checkTokens("tokens", v.instance, ids...); err != nil {
		return nil, err
	}
	return tokenizer.Detokenize(ctx, ids)
}

// Text joins the tokens' bytes, with those of control tokens or without.
func (v *Vocabulary) Text(ctx context.Context, ids []int32, control bool) (string, error) {
	pieces, err := v.Pieces(ctx, ids)
	var text strings.Builder
	for _, piece := range pieces {
		if control || !slices.Contains(v.instance.Info.Vocab.Control, string(piece)) {
			text.Write(piece)
		}
	}
	return text.String(), err
}

func (v *Vocabulary) tokenizer() (sdk.Tokenizer, error) {
	if !v.instance.Info.Abilities.Tokenizer {
		return nil, refusal(sdk.Unsupported, "model", "the %s engine of model %q has no tokenizer", v.model.Engine(), v.model.Name)
	}
	return v.instance.Backend.(sdk.Tokenizer), nil
}
