package infer

import (
	"context"
	"errors"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// input is one prompt of a request, as the engine gets it.
type input struct {
	request sdk.Request
	// newParser is nil unless Tacho rendered a chat.
	newParser func() *parse.Parser
	// truncated says that an infill's text was cut to fit the context.
	truncated bool
}

// inputs returns the engine's request for the chat, for the infill, or for each raw prompt.
func (run *Run) inputs(ctx context.Context, r *Request, request sdk.Request, model *pool.Model, instance *pool.Instance) ([]input, error) {
	var all []input
	if r.Chat != nil {
		in, err := chatInput(r, request, model, instance)
		if err != nil {
			return nil, err
		}
		all = []input{in}
	}
	if r.Infill != nil {
		in, err := run.infillInput(ctx, r.Infill, request, model, instance)
		if err != nil {
			return nil, err
		}
		all = []input{in}
	}
	for _, raw := range r.Prompts {
		var err error
		if request.Prompt, err = splitRaw(raw, model, instance); err != nil {
			return nil, err
		}
		all = append(all, input{request: request})
	}
	for i := range all {
		if prompt := all[i].request.Prompt; r.NoBOS && len(prompt) > 1 && prompt[0].AddedBOS {
			all[i].request.Prompt = prompt[1:]
		}
		if err := admitConstraint(&all[i].request, r, model, instance); err != nil {
			return nil, err
		}
		if instance.Plugin.AnyParams {
			all[i].request.Active = r.active(all[i].request.Extra)
		}
		if err := checkLength(all[i].request.Prompt, instance.Info.Context); err != nil && !r.truncates() {
			return nil, err
		}
	}
	return all, nil
}

func chatInput(r *Request, request sdk.Request, model *pool.Model, instance *pool.Instance) (input, error) {
	if instance.Info.Abilities.Chat {
		fitted, err := fitImages(r.Chat, model, instance)
		if err != nil {
			return input{}, err
		}
		request.Chat, request.Reasoning.Budget = new(*fitted), r.ThinkingBudget
		request.Chat.Messages = chat.PairResults(fitted.Messages, fitted.Continue || fitted.NoGenerationPrompt)
		return input{request: request}, nil
	}
	turn, err := render(r.Chat, r.Format, model, instance)
	request.Prompt, request.Constraint, request.Reasoning = turn.Prompt, turn.Constraint, turn.Reasoning
	if turn.Reasoning.Close != "" {
		request.Reasoning.Budget = r.ThinkingBudget
	}
	return input{request: request, newParser: turn.NewParser}, err
}

func render(c *sdk.Chat, format sdk.Constraint, model *pool.Model, instance *pool.Instance) (chat.Turn, error) {
	switch abilities := instance.Info.Abilities; {
	case abilities.Chat:
		return chat.Turn{}, refusal(sdk.Unsupported, "messages", "the %s engine of model %q keeps its chat template to itself",
			model.Engine(), model.Name)
	case instance.Template == nil && (abilities.Embedder || abilities.Reranker):
		return chat.Turn{}, wrongModel(model, instance, "chat")
	case instance.Template == nil:
		return chat.Turn{}, refusal(sdk.Unsupported, "messages", "model %q cannot chat: %v. Set its chat_template, or use /v1/completions",
			model.Name, instance.NoTemplate)
	}
	c, err := fitImages(c, model, instance)
	if err != nil {
		return chat.Turn{}, err
	}
	turn, err := instance.Template.Turn(c, format, instance.ControlTokens)
	if e, ok := errors.AsType[*sdk.Error](err); ok && e.Param == "messages" {
		err = templateError{e, instance.Template.Source()}
	}
	return turn, err
}

// splitRaw divides a raw prompt at its control tokens.
func splitRaw(raw RawPrompt, model *pool.Model, instance *pool.Instance) (prompt sdk.Prompt, err error) {
	for i, part := range raw {
		switch {
		case len(part.Tokens) == 0 && i == 0:
			prompt = instance.ControlTokens.Raw(part.Text)
		case len(part.Tokens) == 0:
			prompt = append(prompt, instance.ControlTokens.Cut(part.Text)...)
		case !instance.Info.Abilities.TokenPrompts:
			return nil, unsupported(model, "prompt")
		default:
			if err := checkTokens("prompt", instance, part.Tokens...); err != nil {
				return nil, err
			}
			prompt = append(prompt, part)
		}
	}
	if len(prompt) == 0 {
		return nil, refusal(sdk.Invalid, "prompt", "prompt is empty")
	}
	return prompt, nil
}

// admitConstraint refuses a constraint that the engine cannot enforce, and removes the stops that would cut a
// constrained reply short.
func admitConstraint(request *sdk.Request, r *Request, model *pool.Model, instance *pool.Instance) error {
	constrained := request.Constraint.Kind != sdk.Unconstrained
	switch {
	case instance.Info.Abilities.Constraints:
	case constrained:
		return refusal(sdk.Unsupported, r.constraintKey(), "the %s engine of model %q cannot enforce this %s",
			model.Engine(), model.Name, r.constraintKey())
	case request.Reasoning.Budget.IsSet():
		return refusal(sdk.Unsupported, "thinking", "the %s engine of model %q cannot enforce a thinking budget", model.Engine(), model.Name)
	}
	// A stop string would end the reply before it is valid, unless the engine tells prose from calls.
	abilities := instance.Info.Abilities
	tellsProse := abilities.Chat || abilities.CallConstraints && len(request.Constraint.Triggers) > 0
	if r.Format.Kind != sdk.Unconstrained || r.requiresCall() || r.promisesCalls() && !tellsProse {
		request.Stop = nil
		delete(request.Extra, "stop_token_ids")
	}
	return nil
}

// checkLength refuses a prompt whose token ids and control tokens alone are far beyond the context, before it is sent
// anywhere. Nearer the limit, the engine refuses it with the exact count.
func checkLength(prompt sdk.Prompt, context int) error {
	atLeast, uncounted := 0, false
	for _, part := range prompt {
		uncounted = uncounted || part.Text != "" || part.Image != nil
		if atLeast += len(part.Tokens); part.Control != "" {
			atLeast++
		}
	}
	if context <= 0 || atLeast <= 2*context {
		return nil
	}
	err := sdk.ContextLengthError(atLeast, context)
	if uncounted {
		err.Message += " Counting stopped there: the whole prompt is longer."
	}
	return err
}
