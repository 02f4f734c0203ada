package wire

import (
	"encoding/json"
	"math"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// ReadCommon reads the keys that every dialect takes, under all their spellings.
func ReadCommon(body Object) *infer.Request {
	r := &infer.Request{
		Model:          body.Get("model").Text(),
		MaxTokens:      body.Get("max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict").Int(-1, 1<<53),
		Stop:           readStops(body.Get("stop", "stop_sequences")),
		Explain:        body.Get("explain").Bool(),
		CacheSalt:      body.Get("cache_salt").Text(),
		IgnoreEOS:      body.Get("ignore_eos").Bool(),
		Prediction:     ReadText(body.Get("prediction").Object().Get("content")),
		ThinkingBudget: readThinkingBudget(body),
		Adapters:       readAdapters(body.Get("lora")),
		Sampling: sdk.Sampling{
			Temperature:      body.Get("temperature").Float(0, 100),
			TopK:             body.Get("top_k").Int(-1, math.MaxInt32),
			TopP:             body.Get("top_p").Float(0, 1),
			MinP:             body.Get("min_p").Float(0, 1),
			RepeatPenalty:    body.Get("repeat_penalty", "repetition_penalty", "rep_pen").Float(0.01, 100),
			PresencePenalty:  body.Get("presence_penalty").Float(-2, 2),
			FrequencyPenalty: body.Get("frequency_penalty").Float(-2, 2),
			LogitBias:        readBias(body.Get("logit_bias")),
			Seed:             readSeed(body.Get("seed")),
		},
		Extra: func(name string) (string, json.RawMessage) { return readExtra(body, name) },
	}
	// vLLM's clients turn top-k off with −1.
	if r.Sampling.TopK.Or(0) < 0 {
		r.Sampling.TopK = sdk.Some(0)
	}
	readGrammars(r, body)
	return r
}

// readAdapters takes llama-server's list, where a name may stand for the id.
func readAdapters(v Value) (adapters []infer.Adapter) {
	v.Each(maxAdapters, func(item Value) {
		o := item.Required().Object()
		a := infer.Adapter{Name: o.Get("name").Text()}
		if a.Scale = o.Get("scale").Float(-10, 10).Or(1); a.Name == "" {
			a.ID = o.Get("id").Required().Int(0, math.MaxInt32).Or(0)
		}
		adapters = append(adapters, a)
	})
	return adapters
}

func readStops(v Value) (stops []string) {
	add := func(item Value) {
		if stop := item.Text(); len(stop) > maxStopBytes {
			item.Fail("may be at most %d bytes long", maxStopBytes)
		} else if stop != "" {
			stops = append(stops, stop)
		}
	}
	if v.IsString() {
		add(v)
	} else if v.expect(v.IsList(), "a string or an array of strings") {
		v.Each(maxStops, add)
	}
	return stops
}

// readSeed takes any 64-bit integer. −1 asks for a random one, as in llama.cpp.
func readSeed(v Value) sdk.Opt[uint64] {
	switch {
	case !v.isInteger() || v.json.Num == -1:
		return sdk.Opt[uint64]{}
	case v.json.Num < math.MinInt64 || v.json.Num > math.MaxUint64:
		v.Fail("must fit in 64 bits")
	case v.json.Num < 0:
		return sdk.Some(uint64(v.json.Int()))
	}
	return sdk.Some(v.json.Uint())
}

// readBias takes OpenAI's {"id": bias} and llama.cpp's [[id, bias]], where false bans a token.
func readBias(v Value) map[int32]float64 {
	if v.IsEmpty() || !v.expect(v.json.Type == gjson.JSON, "an object of token ids") {
		return nil
	}
	biases := map[int32]float64{}
	v.each(maxBiases, func(key string, bias Value) {
		if v.IsList() {
			key, bias.json = bias.json.Get("0").String(), bias.json.Get("1")
		}
		id, err := strconv.ParseInt(key, 10, 32)
		switch {
		case err != nil:
			v.Fail("takes token ids, not %.40q", key)
		case bias.json.Type == gjson.False:
			biases[int32(id)] = math.Inf(-1)
		default:
			biases[int32(id)] = bias.Float(-1000, 1000).Or(0)
		}
	})
	return biases
}
