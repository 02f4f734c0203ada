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

// Params are the keys of a request that Tacho leaves to the engine, such as the samplers beyond [sdk.Sampling].
// The engine is known only once the model is loaded, and [Params.forEngine] then picks what it gets.
type Params struct {
	// Extra looks up a key by the name under which an engine declares it. It returns the client's spelling and value,
	// or a nil value. Extra may be nil.
	Extra func(name string) (key string, value json.RawMessage)
	// Keys are the keys that change the reply. An engine that cannot take one of them must not answer.
	Keys []Key
	// Unknown holds the keys that the dialect did not read, for an engine that takes any key.
	Unknown sdk.Extra
	// Spellings gives the key that the client wrote, where the dialect has translated it: ban_eos_token for ignore_eos.
	// Error messages use it.
	Spellings map[string]string
	// defaults are the keys that the model's config sets and the client did not send.
	defaults sdk.Extra
}

// Key is a request key that changes the reply, and that is left to the engine.
type Key struct {
	// Name is what an engine declares, and Spelling is what the client wrote.
	Name, Spelling string
	Value          json.RawMessage
	// Template marks a key that Tacho applies itself, unless the engine owns the chat template.
	Template bool
}

// maxParamBytes keeps a huge value from being decoded only to be refused.
const maxParamBytes = 64 << 10

// lookup returns a key as the client sent it, or else the model's default for it, or else a nil value.
func (p *Params) lookup(name string) (spelling string, value json.RawMessage) {
	if value, isDefault := p.defaults[name]; isDefault || p.Extra == nil {
		return name, value
	}
	return p.Extra(name)
}

// addDefault sets a key unless the client has sent it in some spelling, and reports whether it did.
func (p *Params) addDefault(name string, value any) bool {
	if _, sent := p.lookup(name); sent != nil {
		return false
	}
	if p.defaults == nil {
		p.defaults = sdk.Extra{}
	}
	p.defaults[name], _ = json.Marshal(value) // It came from JSON.
	return true
}

// forEngine returns the keys that the model's engine takes, for [sdk.Request.Extra].
func (p *Params) forEngine(model *pool.Model, instance *pool.Instance) (sdk.Extra, error) {
	plugin := instance.Plugin
	extra, err := admitKeys(slices.DeleteFunc(slices.Clone(p.Keys), func(key Key) bool {
		return key.Template && !instance.Info.Abilities.Chat
	}), model, plugin)
	if err != nil {
		return nil, err
	}
	for _, field := range plugin.Params {
		if extra[field.Name] != nil {
			continue
		}
		if key, raw := p.lookup(field.Name); raw != nil {
			if extra[field.Name], err = checkParam(field, key, raw); err != nil {
				return nil, err
			}
		}
	}
	for _, keys := range []sdk.Extra{p.Unknown, p.defaults} {
		for key, value := range keys {
			if plugin.AnyParams && extra[key] == nil && !setsPriority(key) {
				extra[key] = value
			}
		}
	}
	return extra, nil
}

// active derives [sdk.Request.Active] from the Extra that is about to be sent, so that the two cannot disagree.
func (p *Params) active(extra sdk.Extra) map[string]string {
	active := map[string]string{}
	for _, key := range p.Keys {
		if extra[key.Spelling] != nil || extra[key.Name] != nil {
			active[key.Name] = key.Spelling
		}
	}
	return active
}

// setsPriority reports a key with which a client could raise its own priority at an upstream. Servers written in Go
// ignore the case of a key.
func setsPriority(key string) bool {
	return strings.EqualFold(key, "priority") || strings.EqualFold(key, "service_tier")
}

// admitKeys checks the keys that change the reply, and returns them for the engine. It fails at one that the engine
// does not take.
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
	// Encoding it again turns 16.0 into the integer 16.
	return json.Marshal(value)
}

// listIn reads a list that was sent as a string. SillyTavern sends JSON or comma-separated text, and tabbyAPI also
// takes JSON without the brackets.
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

// forFurtherChoices removes cache_prompt, so that further choices reuse the prompt that the first one computes. A
// proxy's keys are left for its upstream to interpret.
func forFurtherChoices(extra sdk.Extra, plugin sdk.Plugin) sdk.Extra {
	if extra["cache_prompt"] != nil && !plugin.AnyParams {
		extra = maps.Clone(extra)
		delete(extra, "cache_prompt")
	}
	return extra
}
