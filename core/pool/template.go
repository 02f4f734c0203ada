package pool

import (
	"errors"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/sdk"
)

// prepareChat gives a newly loaded model its template, and tells the operator what it lacks.
func (r *runner) prepareChat(instance *Instance) {
	instance.Markup = chat.NewMarkup(instance.Info.Vocab)
	instance.Template, instance.NoTemplate = r.template(instance.Info)
	switch able, c := instance.Info.Abilities, r.recipe; {
	case able.Chat:
		if c.ChatTemplate+c.ToolParser+c.ReasoningParser != "" {
			r.log.Warn("chat_template, tool_parser and reasoning_parser have no effect: the engine renders chats itself")
		}
	case instance.Template != nil:
		tools, reasoning, warning := instance.Template.Formats()
		if r.log.Info("chat formats", "tool_parser", tools, "reasoning_parser", reasoning); warning != "" {
			r.log.Warn(warning)
		}
	case !able.Embedder && !able.Reranker:
		r.log.Warn("chat requests will be refused", "reason", instance.NoTemplate)
	}
}

func (r *runner) template(info sdk.Info) (t *chat.Template, err error) {
	switch {
	case info.Abilities.Chat:
		err = errors.New("its engine renders chats itself")
	case r.recipe.ChatTemplate != "":
		if t, err = chat.ReadTemplate(r.recipe.ChatTemplate); err != nil {
			// Clients see this error, and must not see the path.
			r.log.Error("the chat_template cannot be used", "error", err)
			err = errors.New("its chat_template cannot be used, as the server's log says")
		}
	case info.ChatTemplate == "":
		err = errors.New("it has no chat template")
	default:
		t, err = chat.Compile(info.ChatTemplate)
	}
	if err != nil {
		return nil, err
	}
	return t.WithFormats(r.recipe.ToolParser, r.recipe.ReasoningParser).For(info.Abilities), nil
}
