package config

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/internal/effort"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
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
	// System is the system message of a chat that has none. An empty string adds no message.
	System          *string `koanf:"system" empty:"true" example:"\"Answer briefly.\""`
	ReasoningEffort string  `koanf:"reasoning_effort" example:"\"none\""`
	// A ThinkingBudget of −1 means no limit.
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

// defaultsFields gives the index of each field of Defaults, by its key.
var defaultsFields = func() map[string]int {
	indexes := map[string]int{}
	for field := range reflect.TypeFor[Defaults]().Fields() {
		indexes[field.Tag.Get("koanf")] = field.Index[0]
	}
	return indexes
}()

// Sampling returns the samplers that are set. Each row of [requestkey.Samplers] is read from the field that has its name.
func (d Defaults) Sampling() (s sdk.Sampling) {
	fields := reflect.ValueOf(d)
	for _, sampler := range requestkey.Samplers {
		if field := fields.Field(defaultsFields[sampler.Name()]); !field.IsNil() {
			sampler.Set(&s, sdk.Some(field.Elem().Convert(reflect.TypeFor[float64]()).Float()))
		}
	}
	if d.Seed != nil {
		s.Seed = sdk.Some(uint64(*d.Seed))
	}
	return s
}

// over fills in from base what d leaves unset. Maps are merged key by key, and a list replaces the base's whole.
func (d Defaults) over(base Defaults) Defaults {
	// reasoning_effort and a template's own thinking switch control the same thing, so either one overrides both.
	if d.Thinks().IsSet() {
		base.ChatTemplateKwargs, base.ReasoningEffort = WithoutEffort(base.ChatTemplateKwargs), ""
	}
	merged := d
	fields, baseFields := reflect.ValueOf(&merged).Elem(), reflect.ValueOf(base)
	for i := range fields.NumField() {
		if fields.Field(i).IsZero() {
			fields.Field(i).Set(baseFields.Field(i))
		}
	}
	merged.LogitBias, merged.Params = joined(base.LogitBias, d.LogitBias), joined(base.Params, d.Params)
	merged.ChatTemplateKwargs = joined(base.ChatTemplateKwargs, d.ChatTemplateKwargs)
	return merged
}

// Thinks says whether the defaults turn thinking on or off, if they do either.
func (d Defaults) Thinks() (thinks sdk.Opt[bool]) {
	for name, value := range d.ChatTemplateKwargs {
		if effort.IsVariable(name) {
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
	maps.DeleteFunc(kwargs, func(name string, _ any) bool { return effort.IsVariable(name) })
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

// toBiases reads logit_bias. As in a request, false bans a token.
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
