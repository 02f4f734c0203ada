package pool

import (
	"errors"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/sdk"
)

// prepareChat gives a newly loaded model its template, and tells the operator what it lacks.
func (m *Model) prepareChat(instance *Instance) {
	instance.Markup = chat.NewMarkup(instance.Info.Vocab)
	instance.Template, instance.NoTemplate = m.template(instance.Info)
	switch able, c := instance.Info.Abilities, m.Config; {
	case able.Chat:
		if c.ChatTemplate+c.ToolParser+c.ReasoningParser != "" {
			m.log.Warn("chat_template, tool_parser and reasoning_parser have no effect: the engine renders chats itself")
		}
	case instance.Template != nil:
		tools, reasoning, warning := instance.Template.Formats()
		if m.log.Info("chat formats", "tool_parser", tools, "reasoning_parser", reasoning); warning != "" {
			m.log.Warn(warning)
		}
	case !able.Embedder && !able.Reranker:
		m.log.Warn("chat requests will be refused", "reason", instance.NoTemplate)
	}
}

func (m *Model) template(info sdk.Info) (t *chat.Template, err error) {
	switch {
	case info.Abilities.Chat:
		err = errors.New("its engine renders chats itself")
	case m.Config.ChatTemplate != "":
		t, err = chat.ReadTemplate(m.Config.ChatTemplate)
	case info.ChatTemplate == "":
		err = errors.New("it has no chat template")
	default:
		t, err = chat.Compile(info.ChatTemplate)
	}
	if err != nil {
		return nil, err
	}
	return t.WithFormats(m.Config.ToolParser, m.Config.ReasoningParser), nil
}
