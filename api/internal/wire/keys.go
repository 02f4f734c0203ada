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
	// spellings has spaces between them. The first is the name under which an engine declares the key.
	spellings string
	// neutral reports that a value changes nothing. So do null and, whatever this says, an empty string or array.
	neutral func(v Value, body Object) bool
}

// engineKeys are honoured by an engine that declares them, and passed on by a proxy. Otherwise they are refused, unless
// they are neutral.
var engineKeys = []peerKey{
	// ggml and exl have these.
	{"repeat_last_n penalty_range repetition_range repetition_penalty_range rep_pen_range", usualWindow},
	{"dry_multiplier", atMost(0)},
	{"top_n_sigma nsigma", atMost(0)},
	{"typical_p typical", is(1)},
	{"xtc_probability", is(0)},
	{"min_tokens min_length", is(0)},
	{"samplers", usualChain},
	{"temperature_last", isTrue},
	{"banned_strings", isFalse},
	{"bad_words", isFalse},
	{"allowed_token_ids allowed_tokens", isFalse},
	{"truncate_prompt_tokens", is(0)},
	{"truncation_side", truncatesNothing},

	// Tacho honours these itself, unless the engine has the template.
	{"add_generation_prompt", func(v Value, body Object) bool {
		return isTrue(v, body) || body.Peek("continue_final_message").isTrue()
	}},
	{"add_bos_token", isTrue},
	{"add_special_tokens", func(v Value, body Object) bool { return isTrue(v, body) || !body.Peek("prompt").IsSet() }},
	{"skip_special_tokens", isTrue},

	// Samplers.
	{"mirostat mirostat_mode", is(0)},
	{"dynatemp_range", atMost(0)},
	{"max_temp dynatemp_high dynatemp_max min_temp dynatemp_low dynatemp_min", oneTemperature},
	{"adaptive_target", func(v Value, body Object) bool { return atMost(0)(v, body) || is(1)(v, body) }},
	{"tfs_z tfs", is(0, 1)},
	{"top_a", is(0)},
	{"min_keep", atMost(1)},
	{"smoothing_factor", is(0)},
	{"skew", is(0)},
	{"epsilon_cutoff", is(0)},
	{"eta_cutoff", is(0)},
	{"repetition_decay", is(0)},
	{"no_repeat_ngram_size", is(0)},
	{"encoder_repetition_penalty", is(1)},
	{"penalty_alpha", is(0)},
	{"penalty_prompt", isFalse},
	{"guidance_scale", is(1)},
	{"token_healing", isFalse},
	{"banned_regex", isFalse},
	{"banned_regex_case_insensitive", isFalse},
	{"allowlist_piece_array", isFalse},
	{"expiring_logit_bias", isFalse},
	{"logits_processors", isFalse},
	{"custom_logit_processor", isFalse},
	{"vllm_xargs", isFalse},
	{"watermarking watermark", isFalse},

	// Ways to end a reply.
	{"include_stop_str_in_output no_stop_trim", func(v Value, body Object) bool {
		return isFalse(v, body) || body.Peek(stopKeys...).IsEmpty() && body.Peek("stop_token_ids").IsEmpty()
	}},
	{"stop_regex", isFalse},
	{"n_indent", is(0)},
	{"t_max_predict_ms", atMost(0)},
	{"loop_detect_window", atMost(1)},
	{"repetition_detection", isFalse},

	// Prompts, grammars and reasoning.
	{"chat_template prompt_template", isFalse},
	{"documents", isFalse},
	{"response_prefix", isFalse},
	{"system_prompt", isFalse},
	{"input_prefix", isFalse},
	{"input_suffix", isFalse},
	{"mm_processor_kwargs", isFalse},
	{"grammar_lazy", isFalse},
	{"preserved_tokens", isFalse},
	{"reasoning_budget_message", isFalse},
	{"reasoning_format", is("auto", "deepseek", "parsed")},
	{"separate_reasoning", isTrue},
	{"post_sampling_probs", isFalse},
	{"web_search_options", func(Value, Object) bool { return false }},
}

// tuningKeys do nothing without one of engineKeys.
var tuningKeys = strings.Fields(`dry_base dry_allowed_length dry_penalty_last_n dry_range dry_sequence_breakers xtc_threshold
	mirostat_tau mirostat_eta dynatemp_exponent adaptive_decay smoothing_curve negative_prompt grammar_triggers custom_params`)

// refusedKeys ask for what could not come back through Tacho, or go out, even if an upstream has it.
var refusedKeys = []peerKey{
	{"use_beam_search", isFalse},
	{"num_beams", atMost(1)},
	{"best_of", func(v Value, body Object) bool { return atMost(max(body.Peek("n", "n_cmpl").json.Num, 1))(v, body) }},
	{"echo", isFalse},
	{"suffix", isFalse},
	{"prompt_logprobs", isFalse},
	{"logprob_token_ids", isFalse},
	{"return_token_ids", isFalse},
	{"return_tokens_as_token_ids", isFalse},
	{"return_prompt_text", isFalse},
	{"return_hidden_states", isFalse},
	{"return_routed_experts", isFalse},
	{"prompt_embeds", isFalse},
	{"input_ids", isFalse},
	{"lora_path", isFalse},
	{"audio", isFalse},
	{"include_reasoning", func(v Value, body Object) bool { return v.isTrue() || body.Peek("prompt").IsSet() }},
}

// vectorKeys are the engineKeys of embeddings and reranking.
var vectorKeys = []peerKey{
	{"truncate_prompt_tokens", is(0)},
	{"truncation_side", truncatesNothing},
	{"max_tokens_per_doc", is(0)},
	{"embd_normalize", is(2)},
	{"normalize", isTrue},
	// Whether a score is a logit or a probability depends on the reranker.
	{"use_activation", func(v Value, body Object) bool { return v.isTrue() && !body.Peek("query").IsSet() }},
	{"add_special_tokens", isTrue},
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
				!slices.ContainsFunc(engineKeys, func(k peerKey) bool { return slices.Contains(strings.Fields(k.spellings), key) })
		})
	}
}

func activeKeys(body Object, table []peerKey) (keys []infer.Key) {
	for _, key := range table {
		spellings := strings.Fields(key.spellings)
		v := body.Peek(spellings...)
		if blank := !v.IsSet() || v.IsEmpty() && (v.IsString() || v.IsList()); !blank && !body.asked[v.path] && !key.neutral(v, body) {
			keys = append(keys, infer.Key{Name: spellings[0], Spelling: v.path, Value: normalized(spellings[0], v)})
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
	return len(names) > 0 && names[len(names)-1] == "temperature"
}

// oneTemperature reports that dynamic temperature is switched off, or has no range.
func oneTemperature(_ Value, body Object) bool {
	bound := func(spellings ...string) float64 { return body.Peek(spellings...).Float(0, 100).Or(1) }
	return body.Peek("dynamic_temperature").json.Raw == "false" ||
		bound("min_temp", "dynatemp_low", "dynatemp_min") == bound("max_temp", "dynatemp_high", "dynatemp_max")
}
