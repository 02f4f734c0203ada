package infer

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

// engineRequest builds the engine's request, except for its prompt. It adds the model's default samplers, and refuses
// what the engine does not support.
func engineRequest(ctx context.Context, call Call, r *Request, model *pool.Model, instance *pool.Instance) (sdk.Request, error) {
	request := sdk.Request{
		ID: call.ID, CacheScope: r.cacheScope(call.Caller), Stop: r.Stop, IgnoreEOS: r.IgnoreEOS, Logprobs: r.Logprobs, Constraint: r.Format,
		Tenant: call.Caller.tenant(), Priority: call.Priority,
		MaxTokens: r.MaxTokens, Sampling: samplingOver(r.Sampling, model.Config.Defaults.Sampling()),
	}
	if limit := model.Config.Defaults.MaxTokens; limit != nil {
		request.MaxTokens = r.MaxTokens.Else(sdk.Some(*limit))
	}
	if request.MaxTokens.Or(0) < 0 {
		request.MaxTokens = sdk.Opt[int]{}
	}
	// The prediction is cut to about a context's length, since each choice carries a copy and no reply can repeat more.
	const mostBytesPerToken = 8
	if request.Prediction = r.Prediction; instance.Info.Context > 0 {
		request.Prediction = strings.ToValidUTF8(r.Prediction[:min(len(r.Prediction), mostBytesPerToken*instance.Info.Context)], "")
	}
	abilities := instance.Info.Abilities
	switch {
	case r.Echo && !canEcho(r, abilities):
		return request, refusal(sdk.Unsupported, "echo", "the %s engine of model %q supports echo only for text, and without logprobs",
			model.Engine(), model.Name)
	case r.Echo && r.truncates():
		return request, refusal(sdk.Unsupported, "truncate_prompt_tokens", "truncate_prompt_tokens cannot go with echo")
	case r.Logprobs.IsSet() && !abilities.Logprobs:
		return request, unsupported(model, "logprobs")
	case len(r.Sampling.LogitBias) > 0 && !abilities.LogitBias:
		return request, unsupported(model, "logit_bias")
	case len(r.TextBias) > 0 && (!abilities.LogitBias || !abilities.Tokenizer):
		return request, refusal(sdk.Unsupported, "logit_bias", "the %s engine of model %q takes no text in logit_bias", model.Engine(), model.Name)
	case r.IgnoreEOS && !abilities.IgnoreEOS:
		return request, unsupported(model, "ignore_eos")
	}
	for id := range r.Sampling.LogitBias {
		if err := checkTokens("logit_bias", instance, id); err != nil {
			return request, err
		}
	}
	var err error
	if request.Sampling.LogitBias, err = withTextBias(ctx, r, instance); err != nil {
		return request, err
	}
	if request.Extra, err = r.forEngine(model, instance); err != nil {
		return request, err
	}
	if r.requiresCall() {
		// A banned string would change what the call means. Engines cannot tell a required call from a format, so it is
		// removed here.
		delete(request.Extra, "banned_strings")
	}
	err = chooseAdapters(&request, r, model, instance)
	return request, err
}

// withTextBias gives each token of a text that text's bias, as llama-server does.
func withTextBias(ctx context.Context, r *Request, instance *pool.Instance) (map[int32]float64, error) {
	if len(r.TextBias) == 0 {
		return r.Sampling.LogitBias, nil
	}
	biases := maps.Clone(r.Sampling.LogitBias)
	for _, text := range slices.Sorted(maps.Keys(r.TextBias)) {
		ids, err := instance.Backend.(sdk.Tokenizer).Tokenize(ctx, sdk.Prompt{{Text: text}})
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			biases[id] += r.TextBias[text]
		}
	}
	return biases, nil
}

// samplingOver fills in from defaults the samplers that s leaves unset.
func samplingOver(s, defaults sdk.Sampling) sdk.Sampling {
	for _, sampler := range requestkey.Samplers {
		sampler.Set(&s, sampler.Get(&s).Else(sampler.Get(&defaults)))
	}
	s.Seed = s.Seed.Else(defaults.Seed)
	return s
}

func checkTokens(param string, instance *pool.Instance, ids ...int32) error {
	size := instance.Info.Vocab.Size
	for _, id := range ids {
		if id < 0 || size > 0 && int(id) >= size {
			return refusal(sdk.Invalid, param, "%s: token id %d is outside the vocabulary of %d tokens", param, id, size)
		}
	}
	return nil
}

func unsupported(model *pool.Model, param string) error {
	return refusal(sdk.Unsupported, param, "the %s engine of model %q does not support this %s", model.Engine(), model.Name, param)
}
