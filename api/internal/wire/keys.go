package wire

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk/requestkey"
)

// peerKey describes a request key of another server, such as llama-server or vLLM, that no dialect reads itself.
type peerKey struct {
	// The first of spellings is the name under which an engine declares the key.
	spellings []string
	// neutral reports that a value leaves the reply unchanged. Null, an empty string and an empty array always do.
	// It is nil for a key that cannot change the reply by itself.
	neutral func(v Value, body Object) bool
	// convert, if set, rewrites a value in the form that engines take.
	convert func(Value) json.RawMessage
	// template marks a key that Tacho applies itself, unless the engine owns the chat template.
	template bool
	// hint marks a key that only affects speed, so that a proxy need not get it.
	hint bool
}

// spelled makes a row of a key's spellings, which have spaces between them.
func spelled(spellings string, neutral func(Value, Object) bool) peerKey {
	return peerKey{spellings: strings.Fields(spellings), neutral: neutral}
}

// tuning makes the row of a key that has no effect unless another key turns its sampler on.
func tuning(name string) peerKey { return spelled(name, nil) }

func (k peerKey) converted(convert func(Value) json.RawMessage) peerKey {
	k.convert = convert
	return k
}

func (k peerKey) ofTemplate() peerKey {
	k.template = true
	return k
}

func (k peerKey) name() string { return k.spellings[0] }

func (k peerKey) value(v Value) json.RawMessage {
	if k.convert == nil {
		return v.Raw()
	}
	return k.convert(v)
}

// engineKeys has one row for each key that is left to the engine. An engine that declares the key gets it, and so does
// a proxy. Any other engine's request is refused, unless the value is neutral.
var engineKeys = []peerKey{
	// ggml and exl have these.
	{spellings: requestkey.RepeatWindow, neutral: usualWindow},
	spelled("dry_multiplier", atMost(0)),
	tuning("dry_base"),
	tuning("dry_allowed_length"),
	tuning("dry_sequence_breakers"),
	{spellings: requestkey.DRYWindow, convert: dryWindow},
	spelled("top_n_sigma nsigma", atMost(0)),
	spelled("typical_p typical", is(1)),
	spelled("xtc_probability", is(0)),
	tuning("xtc_threshold"),
	spelled("min_tokens min_length", is(0)),
	spelled("samplers", usualChain).converted(lettersAsSamplers),
	spelled("temperature_last", isTrue),
	spelled("banned_strings", isFalse).converted(stringAsList),
	spelled("bad_words", isFalse).converted(stringAsList),
	spelled("allowed_token_ids allowed_tokens", isFalse).converted(stringAsIDs),
	spelled("truncate_prompt_tokens", is(0)),
	spelled("truncation_side", truncatesNothing),
	spelled("n_indent", is(0)),
	spelled("t_max_predict_ms", atMost(0)),
	{spellings: []string{"max_draft", "speculative.n_max"}, hint: true},

	// The template's keys.
	spelled("add_generation_prompt", func(v Value, body Object) bool {
		return isTrue(v, body) || body.Peek("continue_final_message").isTrue()
	}).ofTemplate(),
	spelled("add_bos_token", isTrue).ofTemplate(),
	spelled("add_special_tokens", func(v Value, body Object) bool {
		return isTrue(v, body) || !body.Peek("prompt").IsSet()
	}).ofTemplate(),
	spelled("skip_special_tokens", isTrue).ofTemplate(),

	// Samplers.
	spelled("mirostat mirostat_mode", is(0)),
	tuning("mirostat_tau"),
	tuning("mirostat_eta"),
	spelled("dynatemp_range", atMost(0)),
	tuning("dynatemp_exponent"),
	spelled("max_temp dynatemp_high dynatemp_max min_temp dynatemp_low dynatemp_min", oneTemperature),
	spelled("adaptive_target", func(v Value, body Object) bool { return atMost(0)(v, body) || is(1)(v, body) }),
	tuning("adaptive_decay"),
	spelled("tfs_z tfs", is(0, 1)),
	spelled("top_a", is(0)),
	spelled("min_keep", atMost(1)),
	spelled("smoothing_factor", is(0)),
	tuning("smoothing_curve"),
	spelled("skew", is(0)),
	spelled("epsilon_cutoff", is(0)),
	spelled("eta_cutoff", is(0)),
	spelled("repetition_decay", is(0)),
	spelled("no_repeat_ngram_size", is(0)),
	spelled("encoder_repetition_penalty", is(1)),
	spelled("penalty_alpha", is(0)),
	spelled("penalty_prompt", isFalse),
	spelled("guidance_scale", is(1)),
	tuning("negative_prompt"),
	spelled("token_healing", isFalse),
	spelled("banned_regex", isFalse),
	spelled("banned_regex_case_insensitive", isFalse),
	spelled("allowlist_piece_array", isFalse),
	spelled("expiring_logit_bias", isFalse),
	spelled("logits_processors", isFalse),
	spelled("custom_logit_processor", isFalse),
	tuning("custom_params"),
	spelled("vllm_xargs", isFalse),
	spelled("watermarking watermark", isFalse),

	// Ways to end a reply.
	spelled("include_stop_str_in_output no_stop_trim", func(v Value, body Object) bool {
		return isFalse(v, body) || body.Peek(stopKeys...).IsEmpty() && body.Peek("stop_token_ids").IsEmpty()
	}),
	spelled("stop_regex", isFalse),
	spelled("loop_detect_window", atMost(1)),
	spelled("repetition_detection", isFalse),

	// Prompts, grammars and reasoning.
	spelled("chat_template prompt_template", isFalse),
	spelled("documents", isFalse),
	spelled("response_prefix", isFalse),
	spelled("system_prompt", isFalse),
	spelled("input_prefix", isFalse),
	spelled("input_suffix", isFalse),
	spelled("mm_processor_kwargs", isFalse),
	spelled("grammar_lazy", isFalse),
	tuning("grammar_triggers"),
	spelled("preserved_tokens", isFalse),
	spelled("reasoning_budget_message", isFalse),
	spelled("reasoning_format", is("auto", "deepseek", "parsed")),
	spelled("separate_reasoning", isTrue),
	spelled("post_sampling_probs", isFalse),
	spelled("web_search_options", func(Value, Object) bool { return false }),
}

var engineKeysBySpelling = func() map[string]peerKey {
	index := map[string]peerKey{}
	for _, key := range engineKeys {
		for _, spelling := range key.spellings {
			index[spelling] = key
		}
	}
	return index
}()

// refusedKeys are refused even for an upstream that has them, since Tacho cannot carry their input or their output.
var refusedKeys = []peerKey{
	spelled("use_beam_search", isFalse),
	spelled("num_beams", atMost(1)),
	spelled("best_of", func(v Value, body Object) bool { return atMost(max(body.Peek("n", "n_cmpl").json.Num, 1))(v, body) }),
	spelled("echo", isFalse),
	spelled("suffix", isFalse),
	spelled("prompt_logprobs", isFalse),
	spelled("logprob_token_ids", isFalse),
	spelled("return_token_ids", isFalse),
	spelled("return_tokens_as_token_ids", isFalse),
	spelled("return_prompt_text", isFalse),
	spelled("return_hidden_states", isFalse),
	spelled("return_routed_experts", isFalse),
	spelled("prompt_embeds", isFalse),
	spelled("input_ids", isFalse),
	spelled("lora_path", isFalse),
	spelled("audio", isFalse),
	spelled("include_reasoning", func(v Value, body Object) bool { return v.isTrue() || body.Peek("prompt").IsSet() }),
}

// vectorKeys are the engineKeys of embeddings and reranking.
var vectorKeys = []peerKey{
	spelled("truncate_prompt_tokens", is(0)),
	spelled("truncation_side", truncatesNothing),
	spelled("max_tokens_per_doc", is(0)),
	spelled("embd_normalize", is(2)),
	spelled("normalize", isTrue),
	// Whether a score is a logit or a probability depends on the reranker.
	spelled("use_activation", func(v Value, body Object) bool { return v.isTrue() && !body.Peek("query").IsSet() }),
	spelled("add_special_tokens", isTrue),
}

// ReadVectorKeys returns the keys of other servers that would change a request's vectors or scores.
func ReadVectorKeys(body Object) []infer.Key {
	keys := activeKeys(body, vectorKeys)
	// truncate is how Ollama's and Cohere's clients ask to cut an input that does not fit.
	if v := body.Peek("truncate"); (v.isTrue() || is("END", "START")(v, body)) && !body.Peek("truncate_prompt_tokens").IsSet() {
		if keys = append(keys, newKey("truncate_prompt_tokens", []byte("-1"))); v.json.Str == "START" {
			keys = append(keys, newKey("truncation_side", []byte(`"left"`)))
		}
	}
	return keys
}

func newKey(name string, value json.RawMessage) infer.Key {
	return infer.Key{Name: name, Spelling: name, Value: value}
}

// readPeerKeys handles the keys that the dialect has not read. It must run after the dialect.
func readPeerKeys(body Object, r *infer.Request) {
	for _, key := range activeKeys(body, refusedKeys) {
		body.Peek(key.Spelling).Unsupported("is not supported on this route: leave it out")
	}
	r.Keys = append(r.Keys, activeKeys(body, engineKeys)...)
	// Some dialects pass no unknown keys to a proxy, but engineKeys mean the same in every dialect. Neutral values go
	// too, since the upstream's default may differ.
	if r.Unknown == nil {
		r.Unknown = body.Unread()
		maps.DeleteFunc(r.Unknown, func(spelling string, _ json.RawMessage) bool {
			key, known := engineKeysBySpelling[spelling]
			return !known || key.hint
		})
	}
}

// activeKeys returns the keys of a table that change the reply at the values sent, and that the dialect has not read.
func activeKeys(body Object, table []peerKey) (keys []infer.Key) {
	for _, key := range table {
		if key.neutral == nil {
			continue
		}
		v := body.Peek(key.spellings...)
		if !v.IsBlank() && !body.asked[v.path] && !key.neutral(v, body) {
			keys = append(keys, infer.Key{Name: key.name(), Spelling: v.path, Value: key.value(v), Template: key.template})
		}
	}
	return keys
}

func (v Value) isTrue() bool { return v.json.Raw == "true" }

func isTrue(v Value, _ Object) bool { return v.isTrue() }

func isFalse(v Value, _ Object) bool { return v.IsEmpty() }

// is makes these numbers or strings neutral. Where 0 is neutral, false is too.
func is[T int | string](values ...T) func(Value, Object) bool {
	return func(v Value, _ Object) bool {
		return slices.ContainsFunc(values, func(value T) bool {
			n, numeric := any(value).(int)
			return numeric && (v.IsNumber() || v.IsEmpty()) && v.json.Num == float64(n) || any(v.json.Str) == any(value)
		})
	}
}

func atMost(limit float64) func(Value, Object) bool {
	return func(v Value, _ Object) bool { return v.IsEmpty() || v.IsNumber() && v.json.Num <= limit }
}

func truncatesNothing(_ Value, body Object) bool {
	return is(0)(body.Peek("truncate_prompt_tokens", "truncate"), body)
}

// usualWindow accepts the penalty windows that clients send by default, and any window if the penalty is off.
func usualWindow(v Value, body Object) bool {
	penalty := body.Peek(requestkey.RepeatPenalty...)
	return is(-1, 0, 64)(v, body) || !penalty.IsSet() || is(1)(penalty, body)
}

// usualChain accepts the sampler orders that clients send by default. Those differ between versions, so it accepts any
// that ends with the temperature and has every truncation sampler that the request uses.
func usualChain(v Value, body Object) bool {
	var names []string
	if json.Unmarshal(lettersAsSamplers(v), &names) != nil {
		return false
	}
	for name, off := range map[string][]int{"top_k": {-1, 0}, "top_p": {1}, "min_p": {0}} {
		if cut := body.Peek(name); cut.IsSet() && !is(off...)(cut, body) && !slices.Contains(names, name) {
			return false
		}
	}
	// adaptive_p always runs last, and does nothing without adaptive_target.
	names = slices.DeleteFunc(names, func(name string) bool { return name == "adaptive_p" })
	return len(names) > 0 && names[len(names)-1] == "temperature" && !slices.Contains(names, "infill")
}

// oneTemperature reports that dynamic temperature is switched off, or has no range.
func oneTemperature(_ Value, body Object) bool {
	bound := func(spellings ...string) float64 { return body.Peek(spellings...).Float(0, 100).Or(1) }
	return body.Peek("dynamic_temperature").json.Raw == "false" ||
		bound("min_temp", "dynatemp_low", "dynatemp_min") == bound("max_temp", "dynatemp_high", "dynatemp_max")
}
