package server

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// putChat writes a conversation in OpenAI's form.
func (k *kind) putChat(body object, chat *sdk.Chat) error {
	var messages []object
	for _, m := range k.turns(chat) {
		messages = append(messages, k.message(m))
	}
	body["messages"] = messages
	if chat.Continue {
		if k == freeToken {
			return k.lacks("continue_final_message", "continuing a reply")
		}
		body["continue_final_message"], body["add_generation_prompt"] = true, false
	}
	if chat.ToolChoice.Mode == sdk.ToolsRequired && k == freeToken {
		return k.lacks("tool_choice", "a tool_choice that requires a call")
	} else if len(chat.Tools) > 0 {
		k.putTools(body, chat)
	}
	if chat.Effort != "" {
		body["reasoning_effort"] = chat.Effort
	}
	kwargs := object{}
	if chat.Effort != "" && k.thinkingSwitch {
		kwargs["enable_thinking"] = chat.Effort != "none"
	}
	for name, value := range gjson.ParseBytes(chat.Kwargs).Map() {
		kwargs[name] = json.RawMessage(value.Raw)
	}
	if len(kwargs) > 0 {
		body["chat_template_kwargs"] = kwargs
	}
	return nil
}

func (k *kind) message(m sdk.Message) object {
	message := object{"role": k.role(m), "content": content(m.Content)}
	for key, value := range map[string]string{"name": m.Name, "tool_call_id": m.CallID, "reasoning_content": m.Reasoning} {
		if value != "" {
			message[key] = value
		}
	}
	var calls []object
	for _, call := range m.Calls {
		calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": arguments(call)}})
		message["tool_calls"] = calls
	}
	return message
}

// content is a string unless it has images, as not every server takes a list.
func content(parts []sdk.Part) any {
	switch {
	case len(parts) == 0:
		return ""
	case len(parts) == 1 && parts[0].Image == nil:
		return parts[0].Text
	}
	var list []object
	for _, part := range parts {
		if part.Image == nil {
			list = append(list, object{"type": "text", "text": part.Text})
			continue
		}
		url := "data:" + http.DetectContentType(part.Image) + ";base64," + base64.StdEncoding.EncodeToString(part.Image)
		list = append(list, object{"type": "image_url", "image_url": object{"url": url}})
	}
	return list
}

// arguments is always a JSON object, since most servers refuse a whole chat over one broken call in its history.
func arguments(call sdk.Call) string {
	text := cmp.Or(strings.TrimSpace(call.Arguments), "{}")
	if text[0] == '{' && json.Valid([]byte(text)) {
		return text
	}
	wrapped, _ := json.Marshal(object{"arguments": text})
	return string(wrapped)
}

func (k *kind) putTools(body object, chat *sdk.Chat) {
	offered := chat.Tools
	switch choice := chat.ToolChoice; {
	case choice.Mode == sdk.ToolsNone:
		body["tool_choice"] = "none"
	case choice.Mode == sdk.ToolsRequired && choice.Name == "":
		body["tool_choice"] = "required"
	case choice.Mode == sdk.ToolsRequired && (k == llama || k == tabby):
		// These servers treat a named choice as "auto".
		body["tool_choice"], offered = "required", callable(chat)
	case choice.Mode == sdk.ToolsRequired:
		body["tool_choice"] = object{"type": "function", "function": object{"name": choice.Name}}
	}
	if body["tools"] = tools(offered); chat.ToolChoice.Single {
		body["parallel_tool_calls"] = false
	}
}

// callable returns the tools that a reply may call.
func callable(chat *sdk.Chat) []sdk.Tool {
	name := chat.ToolChoice.Name
	return slices.DeleteFunc(slices.Clone(chat.Tools), func(t sdk.Tool) bool { return name != "" && t.Name != name })
}

// function is a struct because templates print its keys in order.
type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict,omitempty"`
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

func tools(offered []sdk.Tool) (list []tool) {
	for _, t := range offered {
		// tabbyAPI requires a description and parameters.
		parameters := cmp.Or(string(t.Parameters), `{"type":"object","properties":{}}`)
		list = append(list, tool{"function", function{t.Name, t.Description, json.RawMessage(parameters), t.Strict}})
	}
	return list
}
