package pool

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/sdk"
)

// prepareChat gives a newly loaded model its template, and tells the operator what it lacks.
func (r *runner) prepareChat(instance *Instance) {
	instance.ControlTokens = chat.NewControlTokens(instance.Info.Vocab)
	instance.Template, instance.NoTemplate = r.template(instance.Info)
	switch able, c := instance.Info.Abilities, r.settings; {
	case able.Chat:
		if c.ChatTemplate+c.ToolParser+c.ReasoningParser != "" {
			r.log.Warn("chat_template, tool_parser and reasoning_parser have no effect: the engine renders chats itself")
		}
	case instance.Template != nil:
		if c.hasModelfileTemplate() {
			if _, err := chat.FromModelfile(string(c.template), nil, sdk.Vocab{}); err != nil {
				r.log.Warn("the GGUF file's chat template is used in place of the Modelfile's TEMPLATE. "+
					"If you wrote that yourself, give the model a chat_template", "cause", err)
			}
		}
		tools, reasoning, warning := instance.Template.Formats()
		if r.log.Info("chat formats", "tool_parser", tools, "reasoning_parser", reasoning); warning != "" {
			r.log.Warn(warning)
		}
	case !able.Embedder && !able.Reranker:
		r.log.Warn("chat requests will be refused", "reason", instance.NoTemplate)
	}
}

// hasModelfileTemplate reports whether the chat template is a layer of an Ollama store, which is a Go template and not
// Jinja.
func (s loadSettings) hasModelfileTemplate() bool {
	return s.Found && strings.HasPrefix(filepath.Base(s.ChatTemplate), "sha256-")
}

func (r *runner) template(info sdk.Info) (t *chat.Template, err error) {
	switch {
	case info.Abilities.Chat:
		err = errors.New("its engine renders chats itself")
	case r.settings.hasModelfileTemplate():
		own, _ := chat.Compile(info.ChatTemplate)
		if t, err = chat.FromModelfile(string(r.settings.template), own, info.Vocab); err != nil && own != nil {
			t, err = own, nil
		} else if err != nil {
			err = fmt.Errorf("its GGUF file has no usable chat template, and as for its Modelfile's TEMPLATE, %w", err)
		}
	case r.settings.ChatTemplate != "":
		if t, err = chat.ReadTemplate(r.settings.ChatTemplate); err != nil {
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
	return t.WithFormats(r.settings.ToolParser, r.settings.ReasoningParser).For(info.Abilities), nil
}
