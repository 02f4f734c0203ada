package infer

import (
	"context"
	"errors"

	"github.com/tacho/tacho/sdk"
)

// callWithinDefaults leaves out each of the model's default samplers that the engine refuses, as a proxy does with one that
// its upstream lacks. Otherwise every request would fail, for a key that no client sent.
func (c *choice) callWithinDefaults(ctx context.Context, backend sdk.Backend) (sdk.Result, error) {
	for {
		result, err := c.call(ctx, backend)
		e, typed := errors.AsType[*sdk.Error](err)
		if !typed || e.Kind != sdk.Unsupported || c.started || !unsetDefault(&c.request.Sampling, c.run.request.Sampling, e.Param) {
			return result, err
		}
		if _, told := c.run.service.refusedDefaults.LoadOrStore([2]string{c.run.Model, e.Param}, true); !told {
			c.run.service.reporter.Log.Warn("a default is left out, as the engine refuses it", "model", c.run.Model, "key", e.Param, "error", e.Message)
		}
	}
}

// unsetDefault reports whether that sampler was set, and not by the client.
func unsetDefault(s *sdk.Sampling, client sdk.Sampling, param string) bool {
	switch param {
	case "temperature":
		return unset(&s.Temperature, client.Temperature)
	case "top_k":
		return unset(&s.TopK, client.TopK)
	case "top_p":
		return unset(&s.TopP, client.TopP)
	case "min_p":
		return unset(&s.MinP, client.MinP)
	case "repeat_penalty", "repetition_penalty":
		return unset(&s.RepeatPenalty, client.RepeatPenalty)
	case "presence_penalty":
		return unset(&s.PresencePenalty, client.PresencePenalty)
	case "frequency_penalty":
		return unset(&s.FrequencyPenalty, client.FrequencyPenalty)
	}
	return false
}

func unset[T any](value *sdk.Opt[T], client sdk.Opt[T]) bool {
	changed := value.IsSet() && !client.IsSet()
	if changed {
		*value = sdk.Opt[T]{}
	}
	return changed
}
