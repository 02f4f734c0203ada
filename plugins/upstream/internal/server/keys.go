package server

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/requestkey"
)

// keyTable gives a server's own spelling of each key that it honours, by the key's usual name.
type keyTable map[string]string

// keysOf reads "name" or "name=spelling", with spaces between.
func keysOf(list string) keyTable {
	table := keyTable{}
	for _, entry := range strings.Fields(list) {
		name, own, renamed := strings.Cut(entry, "=")
		if table[name] = name; renamed {
			table[name] = own
		}
	}
	return table
}

// honoured lists the active keys that each kind of server acts on. These servers silently ignore any other.
// temperature_last and skip_special_tokens are active when false, so a server that always behaves that way lists them.
var honoured = map[*kind]keyTable{
	llama: keysOf(`repeat_last_n dry_multiplier top_n_sigma typical_p xtc_probability samplers temperature_last mirostat dynatemp_range
		adaptive_target min_keep n_indent t_max_predict_ms add_generation_prompt grammar_lazy reasoning_budget_message reasoning_format
		post_sampling_probs preserved_tokens`),
	tabby: keysOf(`repeat_last_n=penalty_range xtc_probability min_tokens temperature_last adaptive_target repetition_decay token_healing
		banned_strings bad_words=banned_strings stop_token_ids loop_detect_window add_generation_prompt add_bos_token
		add_special_tokens=add_bos_token skip_special_tokens response_prefix reasoning_budget_message`),
	freeToken: keysOf(`temperature_last`),
	vLLM: keysOf(`min_tokens temperature_last bad_words allowed_token_ids stop_token_ids include_stop_str_in_output repetition_detection
		truncate_prompt_tokens truncation_side add_generation_prompt add_bos_token=add_special_tokens add_special_tokens
		skip_special_tokens chat_template documents mm_processor_kwargs vllm_xargs watermarking`),
	sglang: keysOf(`min_tokens temperature_last stop_token_ids stop_regex include_stop_str_in_output=no_stop_trim skip_special_tokens
		separate_reasoning mm_processor_kwargs custom_logit_processor watermarking=watermark`),
	ollama: keysOf(`repeat_last_n typical_p`),
}

// honouredForVectors is the same for embeddings and reranking.
var honouredForVectors = map[*kind]keyTable{
	llama: keysOf(`embd_normalize`),
	vLLM:  keysOf(`truncate_prompt_tokens truncation_side max_tokens_per_doc normalize=use_activation use_activation add_special_tokens`),
}

// takesAnyKey is true of another Tacho, which refuses what it lacks itself, and of a server of unknown kind.
func (k *kind) takesAnyKey() bool { return k == tacho || k == generic }

// respell returns the request's keys with the active ones in the server's spelling, or refuses one that it would ignore.
func (id *identity) respell(r *sdk.Request) (sdk.Extra, error) {
	if id.takesAnyKey() {
		return r.Extra, nil
	}
	extra, taken := sdk.Extra{}, map[string]bool{}
	maps.Copy(extra, r.Extra)
	for _, name := range slices.Sorted(maps.Keys(r.Active)) {
		spelling, own := r.Active[name], honoured[id.kind][name]
		switch {
		case name == "max_temp" && id.kind == llama && r.Active["dynatemp_range"] != "":
			// SillyTavern says the same thing both ways.
			continue
		case own == "":
			return nil, id.lacks(spelling, spelling)
		case name == "add_bos_token" && r.Chat != nil:
			return nil, id.lacks(spelling, spelling+" in a chat")
		case name == "stop_token_ids" && id.kind == tabby && r.IgnoreEOS:
			// It would ban them along with the end tokens.
			return nil, id.lacks(spelling, spelling+" together with ignore_eos")
		case own == "banned_strings" && taken[own]:
			return nil, id.lacks(spelling, spelling+" together with bad_words")
		}
		delete(extra, spelling)
		extra[own], taken[own] = r.Extra[spelling], true
	}
	if window, ok := penaltyWindow(r.Extra); ok && honoured[id.kind]["repeat_last_n"] != "" {
		extra[honoured[id.kind]["repeat_last_n"]] = json.RawMessage(window.Raw)
	}
	if id.kind == llama {
		id.fitToLlama(extra, r)
	}
	return extra, nil
}

// penaltyWindow returns repeat_last_n, under any spelling. Its usual values are not active, but servers' defaults differ.
func penaltyWindow(extra sdk.Extra) (_ gjson.Result, ok bool) {
	for _, key := range requestkey.RepeatWindow {
		if extra[key] != nil {
			return gjson.ParseBytes(extra[key]), true
		}
	}
	return gjson.Result{}, false
}

// fitToLlama rewrites what llama-server takes in another form.
func (id *identity) fitToLlama(extra sdk.Extra, r *sdk.Request) {
	for _, spelling := range requestkey.DRYWindow {
		if window := extra[spelling]; window != nil {
			extra["dry_penalty_last_n"] = requestkey.DRYWindowValue(spelling, window)
			break
		}
	}
	for _, key := range []string{"repeat_last_n", "dry_penalty_last_n"} {
		// Some versions refuse −1.
		if string(extra[key]) == "-1" && id.context > 0 {
			extra[key] = json.RawMessage(strconv.Itoa(id.context))
		}
	}
	// SillyTavern writes this list as a string of JSON, except for llama-server.
	if text := gjson.ParseBytes(extra["dry_sequence_breakers"]).Str; json.Valid([]byte(text)) {
		extra["dry_sequence_breakers"] = json.RawMessage(text)
	}
	if extra["samplers"] != nil {
		return
	}
	// Its default chain has neither of these.
	chain := strings.Fields("penalties dry top_n_sigma top_k typ_p top_p min_p xtc temperature")
	early, adaptive := r.Active["temperature_last"] != "", r.Active["adaptive_target"] != ""
	if early {
		chain = slices.Insert(chain[:len(chain)-1], 2, "temperature")
	}
	if adaptive {
		chain = append(chain, "adaptive_p")
	}
	if early || adaptive {
		extra["samplers"], _ = json.Marshal(chain) // Strings cannot fail.
	}
}

// putVectorKeys writes the keys of a request for vectors or scores, all of which are active. Some clients always ask
// for truncation, so a server that cannot truncate still gets the request. If it then finds an input too long, the
// error to return is ifTooLong.
func (k *kind) putVectorKeys(body object, extra sdk.Extra) (ifTooLong, err error) {
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		toFit := name == "truncate_prompt_tokens" && string(extra[name]) == "-1"
		switch own := honouredForVectors[k][name]; {
		case k.takesAnyKey():
			body[name] = extra[name]
		case own != "":
			body[own] = extra[name]
		case toFit && k == ollama:
			body["truncate"] = true
		case toFit:
			ifTooLong = k.lacks(name, name+", and an input is too long")
		default:
			return nil, k.lacks(name, name)
		}
	}
	return ifTooLong, nil
}
