package infer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

// SomeEffort is the effort of a client that turns thinking on, and names no level. No engine sees it.
const SomeEffort = "<some>"

// withDefaults returns the request with what it leaves out taken from its model or preset. The samplers and max_tokens
// follow in [engineRequest], and what depends on the engine in [Run.withSupportedDefaults].
func (r Request) withDefaults(d config.Defaults) *Request {
	if len(r.Stop) == 0 {
		r.Stop = d.Stop
	}
	if len(r.Context) > 0 {
		d.System = nil // The context begins with it.
	}
	if r.Chat != nil {
		c := chatWithDefaults(r.Chat, d)
		if len(c.Messages) > len(r.Chat.Messages) {
			r.Places = append([]string{"system"}, r.places()...)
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
	kwargs, inKwargs := d.ChatTemplateKwargs, slices.ContainsFunc(slices.Collect(maps.Keys(own)), chat.SetsEffort)
	if c.Effort == SomeEffort {
		if c.Effort = "medium"; d.Thinks().Or(false) && !inKwargs {
			c.Effort = "" // The defaults say how hard.
		}
	}
	// A client that says how hard to think, in either way, overrules both.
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

// places names every message of the chat.
func (r *Request) places() []string {
	places := slices.Clone(r.Places)
	for i := len(places); i < len(r.Chat.Messages); i++ {
		places = append(places, fmt.Sprintf("messages[%d]", i))
	}
	return places
}

// withSupportedDefaults adds the default budget and biases, as far as the engine has them.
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

// warnOfDefault warns once of a default that the engine cannot take.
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

// callDroppingDefaults leaves out each of the model's default samplers that the engine refuses, as a proxy does with one that
// its upstream lacks. Otherwise every request would fail, for a key that no client sent.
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

// dropDefault reports whether that key was set, and not by the client.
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
