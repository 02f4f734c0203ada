package infer

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// maxParamBytes keeps a huge value from being built only to be refused.
const maxParamBytes = 64 << 10

// templateKeys are honoured by Tacho itself, unless the engine has the template.
var templateKeys = []string{"add_generation_prompt", "add_bos_token", "add_special_tokens", "skip_special_tokens"}

// extras picks out the keys that an engine asked for.
func extras(r *Request, model *pool.Model, instance *pool.Instance) (sdk.Extra, error) {
	plugin := instance.Plugin
	extra, err := admitKeys(slices.DeleteFunc(slices.Clone(r.Keys), func(key Key) bool {
		return !instance.Info.Abilities.Chat && slices.Contains(templateKeys, key.Name)
	}), model, plugin)
	if err != nil {
		return nil, err
	}
	for _, field := range plugin.Params {
		if r.Extra == nil || extra[field.Name] != nil {
			continue
		}
		if key, raw := r.Extra(field.Name); raw != nil {
			if extra[field.Name], err = checkParam(field, key, raw); err != nil {
				return nil, err
			}
		}
	}
	for _, keys := range []sdk.Extra{r.Unknown, r.defaultParams} {
		for key, value := range keys {
			if plugin.AnyParams && extra[key] == nil && !setsPriority(key) {
				extra[key] = value
			}
		}
	}
	return extra, nil
}

// setsPriority reports a key by which a client could put itself first at an upstream. Servers written in Go ignore its case.
func setsPriority(key string) bool {
	return strings.EqualFold(key, "priority") || strings.EqualFold(key, "service_tier")
}

// admitKeys gives an engine the keys that change the reply, and refuses one that it does not take.
func admitKeys(keys []Key, model *pool.Model, plugin sdk.Plugin) (_ sdk.Extra, err error) {
	extra := sdk.Extra{}
	for _, key := range keys {
		field, declared := plugin.Params.Lookup(key.Name)
		if !declared {
			field, declared = plugin.Params.Lookup(key.Spelling)
		}
		switch {
		case declared:
			if extra[field.Name], err = checkParam(field, key.Spelling, key.Value); err != nil {
				return nil, err
			}
		case plugin.AnyParams:
			extra[key.Spelling] = key.Value
		default:
			return nil, refusal(sdk.Unsupported, key.Spelling, "the %s engine of model %q does not support %s: turn it off, or leave it out",
				model.Engine(), model.Name, key.Spelling)
		}
	}
	return extra, nil
}

func checkParam(field sdk.Field, key string, raw json.RawMessage) (json.RawMessage, error) {
	if len(raw) > maxParamBytes {
		return nil, refusal(sdk.Invalid, key, "%s may be at most %d KiB", key, maxParamBytes>>10)
	}
	var value any
	_ = json.Unmarshal(raw, &value) // The body is valid JSON, and a number out of range fails the check.
	if text, ok := value.(string); ok && field.List {
		value = listIn(text)
	}
	if err := field.Check(value); err != nil {
		return nil, refusal(sdk.Invalid, key, "%s %s", key, report.Own(err.Error())) // A check never repeats the value.
	}
	// Written anew, 16.0 becomes the integer that it means.
	return json.Marshal(value)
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
