package config

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/sdk"
)

// Defaults apply to requests that leave these keys out. Nil means unset.
type Defaults struct {
	Temperature      *float64 `koanf:"temperature" min:"0" example:"0.6"`
	TopK             *int     `koanf:"top_k" min:"0" example:"40"`
	TopP             *float64 `koanf:"top_p" min:"0" max:"1"`
	MinP             *float64 `koanf:"min_p" min:"0" max:"1"`
	RepeatPenalty    *float64 `koanf:"repeat_penalty" above:"0" example:"1.1"`
	PresencePenalty  *float64 `koanf:"presence_penalty" min:"-2" max:"2"`
	FrequencyPenalty *float64 `koanf:"frequency_penalty" min:"-2" max:"2"`
	MaxTokens        *int     `koanf:"max_tokens" min:"1" example:"1024"`
	Seed             *int     `koanf:"seed" min:"0" example:"42"`
	Stop             []string `koanf:"stop" example:"[\"###\"]"`
	// LogitBias has token ids, or texts, for keys.
	LogitBias map[string]float64 `koanf:"logit_bias" example:"{ \"1234\" = -100 }"`
	// System opens a chat that has no system message. Empty is none.
	System          *string `koanf:"system" empty:"true" example:"\"Answer briefly.\""`
	ReasoningEffort string  `koanf:"reasoning_effort" example:"\"none\""`
	// ThinkingBudget −1 is no limit.
	ThinkingBudget     *int           `koanf:"thinking_budget" min:"-1" example:"1024"`
	ChatTemplateKwargs map[string]any `koanf:"chat_template_kwargs" example:"{ enable_thinking = false }"`
	Adapters           []Adapter      `koanf:"lora" example:"[{ name = \"sql\", scale = 0.5 }]"`
	// Params are the request keys that the engine declares, such as repeat_last_n, typed as encoding/json would.
	Params sdk.Values `koanf:",remain"`
}

// Preset is another set of defaults for a model, which is served as MODEL:PRESET.
type Preset struct {
	Defaults `koanf:",squash"`
	Aliases  []string `koanf:"aliases" example:"[\"gpt-4o-mini\"]"`
}

// Adapter chooses a LoRA adapter as a request does: by its name or, if that is empty, by its id.
type Adapter struct {
	Name  string  `json:"name,omitempty"`
	ID    int     `json:"id"`
	Scale float64 `json:"scale"`
}

// Sampling returns the samplers that are set.
func (d Defaults) Sampling() sdk.Sampling {
	s := sdk.Sampling{
		Temperature:      opt(d.Temperature),
		TopK:             opt(d.TopK),
		TopP:             opt(d.TopP),
		MinP:             opt(d.MinP),
		RepeatPenalty:    opt(d.RepeatPenalty),
		PresencePenalty:  opt(d.PresencePenalty),
		FrequencyPenalty: opt(d.FrequencyPenalty),
	}
	if d.Seed != nil {
		s.Seed = sdk.Some(uint64(*d.Seed))
	}
	return s
}

// over takes from base what d leaves unset. Maps are joined by their keys, and lists are not.
func (d Defaults) over(base Defaults) Defaults {
	// An effort and a template's own switch say the same thing, and the nearer of the two decides.
	if d.Thinks().IsSet() {
		base.ChatTemplateKwargs, base.ReasoningEffort = WithoutEffort(base.ChatTemplateKwargs), ""
	}
	d.Temperature, d.Seed = cmp.Or(d.Temperature, base.Temperature), cmp.Or(d.Seed, base.Seed)
	d.TopK, d.TopP, d.MinP = cmp.Or(d.TopK, base.TopK), cmp.Or(d.TopP, base.TopP), cmp.Or(d.MinP, base.MinP)
	d.RepeatPenalty = cmp.Or(d.RepeatPenalty, base.RepeatPenalty)
	d.PresencePenalty = cmp.Or(d.PresencePenalty, base.PresencePenalty)
	d.FrequencyPenalty = cmp.Or(d.FrequencyPenalty, base.FrequencyPenalty)
	d.MaxTokens, d.System = cmp.Or(d.MaxTokens, base.MaxTokens), cmp.Or(d.System, base.System)
	d.ReasoningEffort, d.ThinkingBudget = cmp.Or(d.ReasoningEffort, base.ReasoningEffort), cmp.Or(d.ThinkingBudget, base.ThinkingBudget)
	if d.Stop == nil {
		d.Stop = base.Stop
	}
	if d.Adapters == nil {
		d.Adapters = base.Adapters
	}
	d.LogitBias, d.Params = joined(base.LogitBias, d.LogitBias), joined(base.Params, d.Params)
	d.ChatTemplateKwargs = joined(base.ChatTemplateKwargs, d.ChatTemplateKwargs)
	return d
}

// Thinks says whether the defaults turn thinking on or off, if they do either.
func (d Defaults) Thinks() (thinks sdk.Opt[bool]) {
	for name, value := range d.ChatTemplateKwargs {
		if chat.SetsEffort(name) {
			thinks = sdk.Some(thinks.Or(true) && value != false && value != "none")
		}
	}
	if d.ReasoningEffort == "" {
		return thinks
	}
	return thinks.Else(sdk.Some(!strings.EqualFold(d.ReasoningEffort, "none")))
}

// WithoutEffort leaves out the template variables that would overrule a reasoning effort.
func WithoutEffort(kwargs map[string]any) map[string]any {
	kwargs = maps.Clone(kwargs)
	maps.DeleteFunc(kwargs, func(name string, _ any) bool { return chat.SetsEffort(name) })
	return kwargs
}

func joined[M ~map[string]V, V any](base, over M) M {
	if len(base) == 0 {
		return over
	}
	base = maps.Clone(base)
	maps.Copy(base, over)
	return base
}

func toObject(value any) (map[string]any, error) {
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("must be a map")
	}
	return object, nil
}

// toBiases takes false for a ban, as a request does.
func toBiases(value any) (map[string]float64, error) {
	object, ok := value.(map[string]any)
	biases := map[string]float64{}
	for token, item := range object {
		bias, isNumber := item.(float64)
		if ok = ok && token != "" && (item == false || isNumber && math.Abs(bias) <= 1000); item == false {
			bias = math.Inf(-1)
		}
		biases[token] = bias
	}
	if !ok {
		return nil, errors.New("must map token ids or texts to false, or to numbers from -1000 to 1000")
	}
	return biases, nil
}

func toAdapters(value any) ([]Adapter, error) {
	fields := sdk.Schema{
		{Name: "name"}, {Name: "id", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32)},
		{Name: "scale", Type: sdk.TypeFloat, Min: sdk.Some(-10.0), Max: sdk.Some(10.0)},
	}
	items, ok := value.([]any)
	adapters := []Adapter{}
	for _, item := range items {
		object, _ := item.(map[string]any)
		name, _ := object["name"].(string)
		id, hasID := object["id"].(float64)
		scale, hasScale := object["scale"].(float64)
		if !hasScale {
			scale = 1
		}
		ok = ok && (name != "") != hasID && !slices.ContainsFunc(slices.Collect(maps.Keys(object)), func(key string) bool {
			field, known := fields.Lookup(key)
			return !known || field.Check(object[key]) != nil
		})
		adapters = append(adapters, Adapter{name, int(id), scale})
	}
	if !ok {
		return nil, errors.New("must be a list of adapters, each with a name or an id, and perhaps a scale from -10 to 10")
	}
	return adapters, nil
}
