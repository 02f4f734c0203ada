package wire

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/infer"
)

// peerKey is a key of another server that changes the reply, and that no dialect reads for itself.
type peerKey struct {
	// The first of spellings is the name under which an engine declares the key.
	spellings []string
	// neutral reports that a value changes nothing. So do null and, whatever this says, an empty string or array.
	neutral func(v Value, body Object) bool
}

// spelled takes a key's spellings with spaces between them.
func spelled(spellings string, neutral func(Value, Object) bool) peerKey {
	return peerKey{strings.Fields(spellings), neutral}
}

// engineKeys are honoured by an engine that declares them, and passed on by a proxy. Otherwise they are refused, unless
// they are neutral.
var engineKeys = []peerKey{
	// ggml and exl have these.
	spelled("repeat_last_n penalty_range repetition_range repetition_penalty_range rep_pen_range", usualWindow),
	spelled("dry_multiplier", atMost(0)),
	spelled("top_n_sigma nsigma", atMost(0)),
	spelled("typical_p typical", is(1)),
	spelled("xtc_probability", is(0)),
	spelled("min_tokens min_length", is(0)),
	spelled("samplers", usualChain),
	spelled("temperature_last", isTrue),
	spelled("banned_strings", isFalse),
	spelled("bad_words", isFalse),
	spelled("allowed_token_ids allowed_tokens", isFalse),
	spelled("truncate_prompt_tokens", is(0)),
	spelled("truncation_side", truncatesNothing),
	spelled("n_indent", is(0)),
	spelled("t_max_predict_ms", atMost(0)),

	// Tacho honours these itself, unless the engine has the template.
	spelled("add_generation_prompt", func(v Value, body Object) bool {
		return isTrue(v, body) || body.Peek("continue_final_message").isTrue()
	}),
	spelled("add_bos_token", isTrue),
	spelled("add_special_tokens", func(v Value, body Object) bool { return isTrue(v, body) || !body.Peek("prompt").IsSet() }),
	spelled("skip_special_tokens", isTrue),

	// Samplers.
	spelled("mirostat mirostat_mode", is(0)),
	spelled("dynatemp_range", atMost(0)),
	spelled("max_temp dynatemp_high dynatemp_max min_temp dynatemp_low dynatemp_min", oneTemperature),
	spelled("adaptive_target", func(v Value, body Object) bool { return atMost(0)(v, body) || is(1)(v, body) }),
	spelled("tfs_z tfs", is(0, 1)),
	spelled("top_a", is(0)),
	spelled("min_keep", atMost(1)),
	spelled("smoothing_factor", is(0)),
	spelled("skew", is(0)),
	spelled("epsilon_cutoff", is(0)),
	spelled("eta_cutoff", is(0)),
	spelled("repetition_decay", is(0)),
	spelled("no_repeat_ngram_size", is(0)),
	spelled("encoder_repetition_penalty", is(1)),
	spelled("penalty_alpha", is(0)),
	spelled("penalty_prompt", isFalse),
	spelled("guidance_scale", is(1)),
	spelled("token_healing", isFalse),
	spelled("banned_regex", isFalse),
	spelled("banned_regex_case_insensitive", isFalse),
	spelled("allowlist_piece_array", isFalse),
	spelled("expiring_logit_bias", isFalse),
	spelled("logits_processors", isFalse),
	spelled("custom_logit_processor", isFalse),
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
	spelled("preserved_tokens", isFalse),
	spelled("reasoning_budget_message", isFalse),
	spelled("reasoning_format", is("auto", "deepseek", "parsed")),
	spelled("separate_reasoning", isTrue),
	spelled("post_sampling_probs", isFalse),
	spelled("web_search_options", func(Value, Object) bool { return false }),
}

// tuningKeys do nothing without one of engineKeys.
var tuningKeys = strings.Fields(`dry_base dry_allowed_length dry_penalty_last_n dry_range dry_sequence_breakers xtc_threshold
	mirostat_tau mirostat_eta dynatemp_exponent adaptive_decay smoothing_curve negative_prompt grammar_triggers custom_params`)

// refusedKeys ask for what could not come back through Tacho, or go out, even if an upstream has it.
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

// ReadVectorKeys returns the keys of other servers with which a request for vectors or scores asks for something.
func ReadVectorKeys(body Object) []infer.Key {
	keys := activeKeys(body, vectorKeys)
	// Ollama's and Cohere's way to keep as much as fits.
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

// readPeerKeys comes after a dialect, and sees to the keys that it has not read.
func readPeerKeys(body Object, r *infer.Request) {
	for _, key := range activeKeys(body, refusedKeys) {
		body.Peek(key.Spelling).Unsupported("is not supported on this route: leave it out")
	}
	r.Keys = append(r.Keys, activeKeys(body, engineKeys)...)
	// A dialect may keep its unknown keys from a proxy, but these mean the same in all. Even a neutral one may not be its default.
	if r.Unknown == nil {
		r.Unknown = body.Unread()
		maps.DeleteFunc(r.Unknown, func(key string, _ json.RawMessage) bool {
			return !slices.Contains(tuningKeys, key) &&
				!slices.ContainsFunc(engineKeys, func(k peerKey) bool { return slices.Contains(k.spellings, key) })
		})
	}
}

func activeKeys(body Object, table []peerKey) (keys []infer.Key) {
	for _, key := range table {
		name, v := key.spellings[0], body.Peek(key.spellings...)
		if blank := !v.IsSet() || v.IsEmpty() && (v.IsString() || v.IsList()); !blank && !body.asked[v.path] && !key.neutral(v, body) {
			keys = append(keys, infer.Key{Name: name, Spelling: v.path, Value: normalized(name, v)})
		}
	}
	return keys
}

func (v Value) isTrue() bool { return v.json.Raw == "true" }

func isTrue(v Value, _ Object) bool { return v.isTrue() }

func isFalse(v Value, _ Object) bool { return v.IsEmpty() }

// is takes numbers or strings. A number that has no effect at 0 has none at false either.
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

// usualWindow lets the windows pass that clients send whether or not their user chose one.
func usualWindow(v Value, body Object) bool {
	penalty := body.Peek(repeatPenaltyKeys...)
	return is(-1, 0, 64)(v, body) || !penalty.IsSet() || is(1)(penalty, body)
}

// usualChain lets the lists pass that clients send by default, which differ from version to version:
// those that end with the temperature, and leave out no cut that the request asks for.
func usualChain(v Value, body Object) bool {
	var names []string
	if json.Unmarshal(normalized("samplers", v), &names) != nil {
		return false
	}
	for name, off := range map[string][]int{"top_k": {-1, 0}, "top_p": {1}, "min_p": {0}} {
		if cut := body.Peek(name); cut.IsSet() && !is(off...)(cut, body) && !slices.Contains(names, name) {
			return false
		}
	}
	// It comes last in any list, and does nothing without adaptive_target.
	names = slices.DeleteFunc(names, func(name string) bool { return name == "adaptive_p" })
	return len(names) > 0 && names[len(names)-1] == "temperature" && !slices.Contains(names, "infill")
}

// oneTemperature reports that dynamic temperature is switched off, or has no range.
func oneTemperature(_ Value, body Object) bool {
	bound := func(spellings ...string) float64 { return body.Peek(spellings...).Float(0, 100).Or(1) }
	return body.Peek("dynamic_temperature").json.Raw == "false" ||
		bound("min_temp", "dynatemp_low", "dynatemp_min") == bound("max_temp", "dynatemp_high", "dynatemp_max")
}
