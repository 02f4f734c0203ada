package ollama

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// readPrompt reads /api/generate, whose prompt is raw, goes into the client's template, has a suffix, or is a user's message.
func readPrompt(body wire.Object, r *infer.Request) {
	prompt, suffix, system := body.Get("prompt").Text(), body.Get("suffix").Text(), body.Get("system").Text()
	template := body.Get("template")
	var earlier []int32
	if context := body.Get("context"); !isBlank(context) {
		earlier = wire.ReadTokens(context)
	}
	r.ChatKey = "prompt"
	switch {
	case body.Get("raw").Bool():
		refuseBeside(body, "cannot go with raw", "template", "system", "context", "images")
		r.Prompts = []infer.RawPrompt{{{Text: prompt}}}
	case !isBlank(template):
		refuseBeside(body, "cannot go with template", "images")
		raw := infer.RawPrompt{{Text: fillTemplate(template, map[string]string{"Prompt": prompt, "Suffix": suffix, "System": system})}}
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
			messages, r.Places = append(messages, wire.Say("system", system)), []string{"system"}
		}
		messages = append(messages, sdk.Message{Role: "user", Content: readContent(body.Get("images"), body.Get("prompt"), false)})
		r.Chat, r.Places = newChat(body, body.Get("images"), messages, &wire.Tools{}), append(r.Places, "prompt")
		r.Context, r.WantsContext = earlier, true
	}
}

func refuseBeside(body wire.Object, why string, keys ...string) {
	for _, key := range keys {
		if v := body.Get(key); !isBlank(v) {
			v.Fail(why)
		}
	}
}
