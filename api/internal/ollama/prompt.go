package ollama

import (
	"errors"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// readPrompt reads a request to /api/generate. Its prompt is one of four things: raw text, a field of the client's own
// template, the prefix of an infill, or a user's message in a chat.
func readPrompt(body wire.Object, r *infer.Request) {
	prompt, suffix, system := body.Get("prompt").Text(), body.Get("suffix").Text(), body.Get("system").Text()
	template := body.Get("template")
	var earlier []int32
	if context := body.Get("context"); !context.IsBlank() {
		earlier = wire.ReadTokens(context)
	}
	r.ChatKey = "prompt"
	switch {
	case body.Get("raw").Bool():
		refuseBeside(body, "cannot go with raw", "template", "system", "context", "images")
		r.Prompts = []infer.RawPrompt{{{Text: prompt}}}
	case !template.IsBlank():
		refuseBeside(body, "cannot go with template", "images")
		raw := infer.RawPrompt{{Text: fillTemplate(template, map[string]string{".Prompt": prompt, ".Suffix": suffix, ".System": system})}}
		if len(earlier) > 0 {
			raw = append(infer.RawPrompt{{Tokens: earlier}}, raw...)
		}
		r.Prompts, r.WantsContext = []infer.RawPrompt{raw}, true
	case suffix != "":
		refuseBeside(body, "cannot go with suffix", "context", "images")
		r.Infill = &infer.Infill{Prefix: prompt, Suffix: suffix}
	default:
		var messages []sdk.Message
		if system != "" {
			messages, r.MessagePaths = append(messages, wire.TextMessage("system", system)), []string{"system"}
		}
		messages = append(messages, sdk.Message{Role: "user", Content: readContent(body.Get("images"), body.Get("prompt"), false)})
		r.Chat, r.MessagePaths = newChat(body, body.Get("images"), messages, &wire.Tools{}), append(r.MessagePaths, "prompt")
		r.Context, r.WantsContext = earlier, true
	}
}

const maxTemplateBytes = 64 << 10

// fillTemplate writes the prompt of a request that brings its own Go template.
func fillTemplate(v wire.Value, fields map[string]string) string {
	source := v.Text()
	if len(source) > maxTemplateBytes {
		v.Fail("may be at most %d KiB", maxTemplateBytes>>10)
		return ""
	}
	prompt, err := chat.FillGoTemplate(source, fields, wire.MaxBodyBytes)
	if unsupported, ok := errors.AsType[*chat.ActionError](err); ok {
		v.Unsupported("may have only .System, .Prompt, .Suffix and .Response, alone or after an if, not %.40q: "+
			"leave it out, or send the whole prompt with raw", unsupported.Action)
	} else if errors.Is(err, chat.ErrPromptTooLong) {
		v.Fail("makes a prompt of more than %d MiB", wire.MaxBodyBytes>>20)
	} else if err != nil {
		v.Fail("is not a Go template: %.200v", err)
	}
	return prompt
}

// refuseBeside fails the request if any of those keys has a value.
func refuseBeside(body wire.Object, why string, keys ...string) {
	for _, key := range keys {
		if v := body.Get(key); !v.IsBlank() {
			v.Fail(why)
		}
	}
}
