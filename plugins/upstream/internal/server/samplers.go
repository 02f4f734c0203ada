package server

import (
	"math"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

// fitSamplers refuses a sampler that the server would ignore, if that would change the reply.
func (k *kind) fitSamplers(r *sdk.Request) (sdk.Sampling, error) {
	s := r.Sampling
	if window, _ := penaltyWindow(r.Extra); window.Raw == "0" && !k.takesAnyKey() && honoured[k]["repeat_last_n"] == "" {
		// An empty window turns the penalty off, and this server has no window.
		s.RepeatPenalty = sdk.Some(1.0)
	}
	greedy := s.Temperature == sdk.Some(0.0) || s.TopK == sdk.Some(1)
	switch {
	case (k == tabby || k == freeToken) && s.Seed.IsSet() && !greedy:
		return s, k.lacks("seed", "seed, unless the temperature is 0")
	case k == freeToken && s.MinP.Or(0) != 0 && !greedy:
		return s, k.lacks("min_p", "min_p")
	case k == freeToken && len(s.LogitBias) > 0:
		return s, k.lacks("logit_bias", "logit_bias")
	case k == freeToken && s.RepeatPenalty.Or(1) != 1:
		return s, k.lacks("repetition_penalty", "repetition_penalty (repeat_penalty)")
	}
	return s, nil
}

// putSamplers writes the sampling keys that all kinds of server have, including Ollama.
func (k *kind) putSamplers(body object, r *sdk.Request) {
	s := r.Sampling
	for _, sampler := range requestkey.Samplers {
		key := sampler.Name()
		if key == "repeat_penalty" && !k.llamaSampling && k != ollama {
			key = "repetition_penalty"
		}
		put(body, key, sampler.Get(&r.Sampling))
	}
	if s.TopK == sdk.Some(0) {
		body["top_k"] = k.noTopK
	}
	if seed, ok := s.Seed.Get(); ok {
		// llama.cpp keeps 32 bits, and takes the greatest such value to mean a random seed.
		body["seed"] = seed % math.MaxUint32
	}
	if len(r.Stop) > 0 {
		body["stop"] = r.Stop
	}
}

func (k *kind) putSampling(body object, r *sdk.Request) {
	k.putSamplers(body, r)
	if r.IgnoreEOS && k == tabby {
		// It ignores ignore_eos, but min_tokens bans the end tokens. It would also end a reply that repeats itself.
		body["min_tokens"], body["loop_detect_window"] = r.MaxTokens.Or(anyContext), 0
	} else if r.IgnoreEOS {
		body["ignore_eos"] = true
	}
	if ids := r.Extra["stop_token_ids"]; ids != nil && k == tabby {
		stops := make([]any, len(r.Stop))
		for i, stop := range r.Stop {
			stops[i] = stop
		}
		for _, id := range gjson.ParseBytes(ids).ForEach {
			stops = append(stops, id.Int())
		}
		body["stop"] = stops
	}
	k.putBiases(body, r.Sampling.LogitBias)
}

func (k *kind) putBiases(body object, logitBias map[int32]float64) {
	var banned []int32
	biases := map[int32]any{}
	for token, bias := range logitBias {
		switch {
		case !math.IsInf(bias, -1):
			biases[token] = bias
		case k == tabby:
			banned = append(banned, token)
		case k.llamaSampling:
			biases[token] = false
		default:
			biases[token] = -100 // OpenAI's ban.
		}
	}
	if len(biases) > 0 {
		body["logit_bias"] = biases
	}
	if len(banned) > 0 {
		body["banned_tokens"] = banned
	}
}
