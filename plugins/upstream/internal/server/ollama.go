package server

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// ollamaRequest is for the native API, as Ollama's OpenAI routes tell no durations and cut long prompts.
func (s *Server) ollamaRequest(id *identity, r *sdk.Request) (string, object, error) {
	switch {
	case len(r.Sampling.LogitBias) > 0:
		return "", nil, id.lacks("logit_bias", "logit_bias")
	case r.IgnoreEOS:
		return "", nil, id.lacks("ignore_eos", "ignore_eos")
	}
	body := object{"model": id.model, "stream": true, "truncate": false, "shift": false, "options": s.ollamaOptions(r)}
	for _, key := range ollamaKeys {
		if value, ok := r.Extra[key]; ok {
			body[key] = value
		}
	}
	if top, ok := r.Logprobs.Get(); ok {
		body["logprobs"], body["top_logprobs"] = true, top
	}
	if err := id.putConstraint(body, r.Constraint); err != nil {
		return "", nil, err
	}
	if r.Chat != nil {
		return s.Address.root + "/api/chat", body, putOllamaChat(body, r.Chat)
	}
	if r.Infill != nil {
		body["prompt"], body["suffix"] = promptAndSuffix(r.Infill)
		return s.Address.root + "/api/generate", body, nil
	}
	prompt, err := id.prompt(r.Prompt)
	body["prompt"], body["raw"] = prompt, true
	return s.Address.root + "/api/generate", body, err
}

// ollamaKeys are the client's keys that belong at the top of a request. The rest are options.
var ollamaKeys = []string{"keep_alive", "think", "format"}

func (s *Server) ollamaOptions(r *sdk.Request) object {
	var nested sdk.Extra
	_ = json.Unmarshal(r.Extra["options"], &nested)
	options := passedOn(nested)
	maps.Copy(options, passedOn(r.Extra))
	delete(options, "options")
	for _, key := range ollamaKeys {
		delete(options, key)
	}
	ollama.putSamplers(options, r)
	put(options, "num_predict", r.MaxTokens)
	if s.config.Context > 0 {
		options["num_ctx"] = s.config.Context
	}
	return options
}

func putOllamaChat(body object, chat *sdk.Chat) error {
	if chat.ToolChoice.Mode == sdk.ToolsRequired {
		return ollama.lacks("tool_choice", "a tool_choice that requires a call")
	} else if chat.ToolChoice.Mode == sdk.ToolsAuto && len(chat.Tools) > 0 {
		body["tools"] = tools(chat.Tools)
	}
	switch enabled := gjson.GetBytes(chat.Kwargs, "enable_thinking"); {
	case enabled.IsBool() && (chat.Effort == "" || chat.Effort == "none" || !enabled.Bool()):
		body["think"] = enabled.Bool()
	case chat.Effort == "none":
		body["think"] = false
	case chat.Effort != "":
		body["think"] = cmp.Or(map[string]string{"minimal": "low", "xhigh": "high"}[chat.Effort], chat.Effort)
	}
	var messages []object
	for _, m := range ollama.turns(chat) {
		var (
			text   strings.Builder
			images [][]byte
			calls  []object
		)
		for _, part := range m.Content {
			if text.WriteString(part.Text); part.Image != nil {
				images = append(images, part.Image)
			}
		}
		for _, call := range m.Calls {
			calls = append(calls, object{"id": call.ID, "function": object{"name": call.Name, "arguments": json.RawMessage(arguments(call))}})
		}
		message := object{"role": ollama.role(m), "content": text.String(), "thinking": m.Reasoning, "images": images, "tool_calls": calls}
		if m.Role == "tool" {
			message["tool_call_id"], message["tool_name"] = m.CallID, m.Name
		}
		messages = append(messages, message)
	}
	body["messages"] = messages
	return nil
}
