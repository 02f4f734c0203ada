package wire

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

var stopKeys = []string{"stop", "stop_sequences", "stop_sequence"}

// ReadCommon reads the keys that every dialect takes, under all their spellings.
func ReadCommon(body Object) *infer.Request {
	r := &infer.Request{
		Model:          body.Get("model").Text(),
		MaxTokens:      body.Get("max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict", "max_length").Int(-1, 1<<53),
		Explain:        body.Get("explain").Bool(),
		CacheSalt:      body.Get("cache_salt").Text(),
		IgnoreEOS:      body.Get("ignore_eos").Bool(),
		Prediction:     ReadText(body.Get("prediction").Object().Get("content")),
		ThinkingBudget: readThinkingBudget(body),
		Adapters:       readAdapters(body.Get("lora")),
		NoBOS:          !body.Peek("add_bos_token").BoolOr(true) || body.Peek("prompt").IsSet() && !body.Peek("add_special_tokens").BoolOr(true),
		ShowControl:    !body.Peek("skip_special_tokens").BoolOr(true),
		Params: infer.Params{
			Extra:     func(name string) (string, json.RawMessage) { return readExtra(body, name) },
			Spellings: map[string]string{},
		},
	}
	readSamplers(&r.Sampling, body)
	readStops(r, body.Get(stopKeys...), body.Get("stop_token_ids"))
	readBias(r, body.Get("logit_bias"))
	readBans(r, body)
	readGrammars(r, body)
	return r
}

func readSamplers(s *sdk.Sampling, body Object) {
	for _, sampler := range requestkey.Samplers {
		if v := body.Get(sampler.Spellings...); !sampler.Integer || v.isInteger() {
			sampler.Set(s, v.Float(sampler.Min, sampler.Max))
		}
	}
	s.Seed = readSeed(body.Get("seed"))
	// vLLM's clients turn top-k off with −1.
	if s.TopK.Or(0) < 0 {
		s.TopK = sdk.Some(0)
	}
	// In transformers, do_sample = false asks for greedy decoding.
	if !body.Peek("do_sample").BoolOr(true) {
		s.Temperature = sdk.Some(0.0)
	}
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

// readStops takes strings and, as tabbyAPI does, token ids among them.
func readStops(r *infer.Request, stop, tokens Value) {
	ids, key := readIDs(tokens), tokens.path
	add := func(item Value) {
		if item.IsNumber() {
			ids, key = append(ids, item.TokenID()), stop.path
		} else if text := item.Text(); len(text) > maxStopBytes {
			item.Fail("may be at most %d bytes long", maxStopBytes)
		} else if text != "" {
			r.Stop = append(r.Stop, text)
		}
	}
	if stop.IsString() {
		add(stop)
	} else if stop.expect(stop.IsList(), "a string or an array of strings") {
		stop.Each(maxStops, add)
	}
	if len(ids) > 0 {
		r.Keys, r.Spellings["stop_token_ids"] = append(r.Keys, newKey("stop_token_ids", jsonList(ids))), key
	}
}

// readIDs takes an array of token ids, or a string of them with commas between.
func readIDs(v Value) (ids []int32) {
	if v.IsString() {
		list := "[" + strings.Trim(v.Text(), ", ") + "]"
		if !gjson.Valid(list) {
			v.Fail("must be token ids with commas between them")
			return nil
		}
		v = v.Holding(list)
	}
	v.Each(maxBiases, func(item Value) { ids = append(ids, item.TokenID()) })
	return ids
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

// readBias takes OpenAI's {"id": bias} and llama.cpp's [[id, bias]], where false bans a token and text may stand for the id.
func readBias(r *infer.Request, v Value) {
	if v.IsEmpty() || !v.expect(v.json.Type == gjson.JSON, "an object of token ids") {
		return
	}
	r.Sampling.LogitBias, r.TextBias = map[int32]float64{}, map[string]float64{}
	v.each(maxBiases, func(key string, item Value) {
		id, err := strconv.ParseInt(key, 10, 32)
		isText := errors.Is(err, strconv.ErrSyntax)
		if v.IsList() {
			token := item.json.Get("0")
			key, isText, item.json = token.String(), token.Type == gjson.String, item.json.Get("1")
			id, err = strconv.ParseInt(key, 10, 32)
		}
		bias := math.Inf(-1)
		if item.json.Type != gjson.False {
			bias = item.Float(-1000, 1000).Or(0)
		}
		switch {
		case !isText && err != nil:
			v.Fail("takes token ids or text, not %.40q", key)
		case !isText:
			r.Sampling.LogitBias[int32(id)] = bias
		case len(r.TextBias) == maxBiasTexts || len(key) > maxStopBytes:
			v.Fail("may have at most %d texts, of %d bytes each", maxBiasTexts, maxStopBytes)
		default:
			r.TextBias[strings.ToValidUTF8(key, "")] = bias
		}
	})
}

// readBans takes tabbyAPI's keys for what logit_bias and ignore_eos do.
func readBans(r *infer.Request, body Object) {
	for _, key := range []string{"banned_tokens", "custom_token_bans"} {
		for _, id := range readIDs(body.Get(key)) {
			if r.Sampling.LogitBias == nil {
				r.Sampling.LogitBias, r.Spellings["logit_bias"] = map[int32]float64{}, key
			}
			r.Sampling.LogitBias[id] = math.Inf(-1)
		}
	}
	if body.Get("ban_eos_token").Bool() && !r.IgnoreEOS {
		r.IgnoreEOS, r.Spellings["ignore_eos"] = true, "ban_eos_token"
	}
}
