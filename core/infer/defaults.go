package infer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/effort"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

// SomeEffort is the effort of a client that turns thinking on without naming a level. It is replaced before an engine
// sees it.
const SomeEffort = "<some>"

// withDefaults returns a copy of the request, filled in from the defaults of its model or preset. [engineRequest] adds
// the samplers and max_tokens later, and [Run.withSupportedDefaults] adds what depends on the engine.
func (r Request) withDefaults(d config.Defaults) *Request {
	if len(r.Stop) == 0 {
		r.Stop = d.Stop
	}
	if len(r.Context) > 0 {
		d.System = nil // The context already begins with the system message.
	}
	if r.Chat != nil {
		c := chatWithDefaults(r.Chat, d)
		if len(c.Messages) > len(r.Chat.Messages) {
			r.MessagePaths = append([]string{"system"}, r.messagePaths()...)
		}
		r.Chat = c
	}
	r.addDefaultParams(d)
	return &r
}

func chatWithDefaults(c *sdk.Chat, d config.Defaults) *sdk.Chat {
	c = new(*c)
	hasSystem := len(c.Messages) > 0 && isSystem(c.Messages[0])
	if d.System != nil && *d.System != "" && !hasSystem {
		c.Messages = append([]sdk.Message{{Role: "system", Content: []sdk.Part{{Text: *d.System}}}}, c.Messages...)
	}
	var own map[string]json.RawMessage
	_ = json.Unmarshal(c.Kwargs, &own) // It is an object, or empty.
	kwargs, inKwargs := d.ChatTemplateKwargs, slices.ContainsFunc(slices.Collect(maps.Keys(own)), effort.IsVariable)
	if c.Effort == SomeEffort {
		if c.Effort = "medium"; d.Thinks().Or(false) && !inKwargs {
			c.Effort = "" // The defaults choose the level.
		}
	}
	// A client's own effort, or its thinking switch among the kwargs, overrides both kinds of default.
	if c.Effort != "" || inKwargs {
		kwargs = config.WithoutEffort(kwargs)
	} else {
		c.Effort = d.ReasoningEffort
	}
	if len(kwargs) > 0 {
		all := maps.Clone(kwargs)
		for name, value := range own {
			all[name] = value
		}
		c.Kwargs, _ = json.Marshal(all) // Both came from JSON.
	}
	return c
}

// messagePaths returns the path of each of the chat's messages in the client's request.
func (r *Request) messagePaths() []string {
	paths := slices.Clone(r.MessagePaths)
	for i := len(paths); i < len(r.Chat.Messages); i++ {
		paths = append(paths, fmt.Sprintf("messages[%d]", i))
	}
	return paths
}

// withSupportedDefaults adds the default thinking budget and logit biases, if the engine supports them.
func (run *Run) withSupportedDefaults(r Request, d config.Defaults, abilities sdk.Abilities) *Request {
	if d.ThinkingBudget != nil && !r.ThinkingBudget.IsSet() && *d.ThinkingBudget >= 0 {
		if abilities.Constraints {
			r.ThinkingBudget = sdk.Some(*d.ThinkingBudget)
		} else {
			run.warnOfDefault("thinking_budget", "it cannot enforce one")
		}
	}
	if r.ThinkingBudget.Or(0) < 0 {
		r.ThinkingBudget = sdk.Opt[int]{}
	}
	if len(d.LogitBias) == 0 {
		return &r
	}
	ids, texts := map[int32]float64{}, map[string]float64{}
	for token, bias := range d.LogitBias {
		switch id, err := strconv.ParseInt(token, 10, 32); {
		case !abilities.LogitBias:
			run.warnOfDefault("logit_bias", "it has none")
		case err == nil:
			ids[int32(id)] = bias
		case abilities.Tokenizer:
			texts[token] = bias
		default:
			run.warnOfDefault("logit_bias", "it takes token ids, and no text")
		}
	}
	maps.Copy(ids, r.Sampling.LogitBias)
	maps.Copy(texts, r.TextBias)
	r.Sampling.LogitBias, r.TextBias = ids, texts
	return &r
}

// warnOfDefault logs a default that the engine cannot take, once for each model and key.
func (run *Run) warnOfDefault(key, why string) {
	if _, told := run.service.refusedDefaults.LoadOrStore([2]string{run.Model, key}, true); !told {
		run.service.reporter.Log.Warn("a default is left out, as the engine refuses it", "model", run.Model, "key", key, "error", why)
	}
}

// addDefaultParams adds the model's adapters and engine keys, where the client has sent none of its own.
func (r *Request) addDefaultParams(d config.Defaults) {
	for name, value := range d.Params {
		r.addDefault(name, value)
	}
	if len(d.Adapters) > 0 && len(r.Adapters) == 0 && r.addDefault("lora", d.Adapters) {
		for _, a := range d.Adapters {
			r.Adapters = append(r.Adapters, Adapter{sdk.Adapter{ID: a.ID, Scale: a.Scale}, a.Name})
		}
	}
}

// callDroppingDefaults calls the engine, and calls again without each default that it refuses. A proxy refuses a
// sampler that its upstream lacks, and otherwise every request would fail because of a key that no client sent.
func (c *choice) callDroppingDefaults(ctx context.Context, backend sdk.Backend) (sdk.Result, error) {
	for {
		result, err := c.call(ctx, backend)
		e, typed := errors.AsType[*sdk.Error](err)
		if !typed || e.Kind != sdk.Unsupported || c.started() || !c.dropDefault(e.Param) {
			return result, err
		}
		c.run.warnOfDefault(e.Param, e.Message)
	}
}

// dropDefault removes that key from the engine's request if a default set it, and reports whether it did.
func (c *choice) dropDefault(param string) bool {
	if param == "logit_bias" && len(c.run.request.TextBias) > 0 {
		return false
	}
	if c.run.request.defaults[param] == nil || c.request.Extra[param] == nil {
		return unsetDefault(&c.request.Sampling, c.run.request.Sampling, param)
	}
	c.request.Extra = maps.Clone(c.request.Extra) // The choices share it.
	delete(c.request.Extra, param)
	return true
}

// unsetDefault unsets the sampler with that name if a default set it, and not the client. It reports whether it did.
func unsetDefault(s *sdk.Sampling, client sdk.Sampling, param string) bool {
	switch sampler, numeric := requestkey.FindSampler(param); {
	case numeric && sampler.Get(s).IsSet() && !sampler.Get(&client).IsSet():
		sampler.Set(s, sdk.Opt[float64]{})
	case param == "seed" && s.Seed.IsSet() && !client.Seed.IsSet():
		s.Seed = sdk.Opt[uint64]{}
	case param == "logit_bias" && len(s.LogitBias) > 0 && len(client.LogitBias) == 0:
		s.LogitBias = nil
	default:
		return false
	}
	return true
}
