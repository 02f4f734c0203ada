package infer

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// inputsAfterContext is [Run.inputs] for a chat that may continue from [Request.Context]. Those tokens end inside the
// assistant's turn. So the template renders a made-up exchange first, and the text that follows the made-up reply
// closes that turn and opens the new one.
func (run *Run) inputsAfterContext(ctx context.Context, r *Request, request sdk.Request, model *pool.Model, instance *pool.Instance) ([]input, error) {
	if len(r.Context) == 0 {
		return run.inputs(ctx, r, request, model, instance)
	}
	if !takesContext(instance) {
		return nil, refusal(sdk.Unsupported, "context", "the %s engine of model %q takes no context: use /api/chat", model.Engine(), model.Name)
	}
	if err := checkTokens("context", instance, r.Context...); err != nil {
		return nil, err
	}
	mark, longer := rand.Text(), *r
	longer.Chat = new(*r.Chat)
	longer.Chat.Messages = append([]sdk.Message{
		{Role: "user", Content: []sdk.Part{{Text: "Hello"}}}, {Role: "assistant", Content: []sdk.Part{{Text: mark}}},
	}, r.Chat.Messages...)
	all, err := run.inputs(ctx, &longer, request, model, instance)
	if err != nil {
		return nil, err
	}
	prompt := all[0].request.Prompt
	i := slices.IndexFunc(prompt, func(p sdk.Part) bool { return strings.Contains(p.Text, mark) })
	if i < 0 {
		return nil, refusal(sdk.Unsupported, "context", "the chat template of model %q prints no earlier reply, so it takes no context", model.Name)
	}
	start := sdk.Prompt{{Tokens: r.Context}}
	if _, rest, _ := strings.Cut(prompt[i].Text, mark); rest != "" {
		start = append(start, sdk.Part{Text: rest})
	}
	all[0].request.Prompt = slices.Concat(start, prompt[i+1:])
	return all, checkLength(all[0].request.Prompt, instance.Info.Context)
}

func takesContext(instance *pool.Instance) bool {
	abilities := instance.Info.Abilities
	return abilities.Tokenizer && abilities.TokenPrompts && !abilities.Chat
}

// context returns the tokens of the prompt and the reply, without the end-of-generation token. It returns nil if tokens
// cannot represent the conversation, as with an image.
func (c *choice) context(ctx context.Context, instance *pool.Instance) []int32 {
	if !takesContext(instance) || slices.ContainsFunc(c.request.Prompt, func(p sdk.Part) bool { return p.Image != nil }) {
		return nil
	}
	written := strings.ToValidUTF8(string(c.builder.written), "")
	if c.builder.parser == nil {
		written = Choice{Blocks: c.builder.allBlocks()}.Join(TextBlock)
	}
	reply := instance.ControlTokens.Cut(written)
	if n := len(reply) - 1; n >= 0 && reply[n].Control != "" && c.finish.Reason == sdk.FinishEOS {
		reply = reply[:n]
	}
	ids, err := instance.Backend.(sdk.Tokenizer).Tokenize(ctx, slices.Concat(c.request.Prompt, reply))
	if err != nil {
		return nil // The reply is complete, so it is returned without a context.
	}
	return ids
}
