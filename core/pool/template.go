package pool

import (
	"errors"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/sdk"
)

// prepareChat gives a newly loaded model its template, and tells the operator what it lacks.
func (m *Model) prepareChat(instance *Instance) {
	instance.Markup = chat.NewMarkup(instance.Info.Vocab)
	if instance.Template, instance.NoTemplate = m.template(instance.Info); instance.NoTemplate != nil {
		m.log.Warn("chat requests will be refused", "reason", instance.NoTemplate)
	}
}

func (m *Model) template(info sdk.Info) (*chat.Template, error) {
	switch {
	case m.Config.ChatTemplate != "":
		return chat.ReadTemplate(m.Config.ChatTemplate)
	case info.ChatTemplate == "":
		return nil, errors.New("it has no chat template")
	}
	return chat.Compile(info.ChatTemplate)
}
