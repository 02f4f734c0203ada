package infer

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// maxParamBytes keeps a huge value from being built only to be refused.
const maxParamBytes = 64 << 10

// extras picks out the keys that an engine asked for.
func extras(r *Request, plugin sdk.Plugin) (sdk.Extra, error) {
	extra := sdk.Extra{}
	if plugin.AnyParams {
		maps.Copy(extra, r.Unknown)
	}
	if r.Extra == nil {
		return extra, nil
	}
	for _, field := range plugin.Params {
		key, raw := r.Extra(field.Name)
		if raw == nil {
			continue
		}
		if len(raw) > maxParamBytes {
			return nil, refusal(sdk.Invalid, key, "%s may be at most %d KiB", key, maxParamBytes>>10)
		}
		var value any
		_ = json.Unmarshal(raw, &value) // The body is valid JSON, and a number out of range fails the check.
		if text, ok := value.(string); ok && field.List {
			value = listIn(text)
		}
		if err := field.Check(value); err != nil {
			return nil, refusal(sdk.Invalid, key, "%s %v", key, err)
		}
		// Written anew, 16.0 becomes the integer that it means.
		extra[field.Name], _ = json.Marshal(value)
	}
	return extra, nil
}

// listIn reads a list that was sent as a string. SillyTavern's is JSON or plain text between commas,
// and tabbyAPI also takes JSON without the brackets.
func listIn(text string) []any {
	var list []any
	if json.Unmarshal([]byte(text), &list) == nil && list != nil {
		return list
	}
	var items []string
	if json.Unmarshal([]byte("["+text+"]"), &items) != nil {
		items = strings.Split(text, ",")
	}
	list = make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

// forFurtherChoices lets them reuse the prompt that the first choice computes. A proxy's keys are its upstream's business.
func forFurtherChoices(extra sdk.Extra, plugin sdk.Plugin) sdk.Extra {
	if extra["cache_prompt"] != nil && !plugin.AnyParams {
		extra = maps.Clone(extra)
		delete(extra, "cache_prompt")
	}
	return extra
}
