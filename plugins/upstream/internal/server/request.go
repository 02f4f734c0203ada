package server

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// reserved are the keys that a client may not pass on.
var reserved = strings.Fields(
	// They would change what is asked, or the shape of the reply.
	"model models lora_path messages prompt input_ids prompt_embeds stream stream_options n n_cmpl best_of use_beam_search echo " +
		"max_tokens max_completion_tokens max_length n_predict num_predict verbose response_fields return_tokens_as_token_ids " +
		// They reach other callers' requests and caches.
		"cache_salt extra_key rid request_id session_id session_params id_slot " +
		// They would put the caller ahead of others.
		"priority service_tier " +
		// They are credentials, or make the upstream call a host of the client's choosing.
		"api_key api_base base_url kv_transfer_params ec_transfer_params bootstrap_host bootstrap_port bootstrap_room")

// passedOn returns the client's keys that are for the upstream.
func passedOn(extra sdk.Extra) object {
	body := object{}
	for key, value := range extra {
		// Servers written in Go ignore the case of a key.
		if !slices.ContainsFunc(reserved, func(r string) bool { return strings.EqualFold(r, key) }) {
			body[key] = value
		}
	}
	return body
}

func put[T any](o object, key string, value sdk.Opt[T]) {
	if v, ok := value.Get(); ok {
		o[key] = v
	}
}

// openAIRequest returns the URL and the body for any server but Ollama.
func (s *Server) openAIRequest(id *identity, r *sdk.Request) (string, object, error) {
	body := passedOn(r.Extra)
	body["model"], body["stream"], body["stream_options"] = id.model, true, object{"include_usage": true}
	if id.timingsPerToken {
		body["timings_per_token"], body["return_progress"] = true, true
	} else if id.continuousUsage {
		body["stream_options"] = object{"include_usage": true, "continuous_usage_stats": true}
	}
	put(body, "max_tokens", r.MaxTokens)
	s.putCaller(body, id, r)
	id.putSampling(body, r)
	if err := id.putConstraint(body, r.Constraint); err != nil {
		return "", nil, err
	}
	if id.budget != "" {
		put(body, id.budget, r.Reasoning.Budget)
	}
	if id.kind == tacho {
		body["explain"] = true
	}
	if id.salt && r.CacheScope != "" {
		body["cache_salt"] = s.salt(r.CacheScope)
	}
	switch {
	case id.kind == sglang:
		body["return_spec_tokens_details"] = true
	case id.kind == llama && len(r.Stop) > 0:
		// Only this makes it tell which stop string matched.
		body["verbose"], body["response_fields"] = true, []string{"stopping_word"}
	case id.kind == freeToken && r.Logprobs.IsSet():
		return "", nil, id.lacks("logprobs", "logprobs")
	case (id.kind == tacho || id.kind == generic) && r.Prediction != "":
		body["prediction"] = object{"type": "content", "content": r.Prediction}
	}
	// Some servers send no log probabilities without an alternative.
	top := max(r.Logprobs.Or(0), 1)
	if r.Chat != nil {
		if r.Logprobs.IsSet() {
			body["logprobs"], body["top_logprobs"] = true, top
		}
		return s.Address.api + "/chat/completions", body, id.putChat(body, r.Chat)
	}
	if r.Logprobs.IsSet() {
		if body["logprobs"] = top; id.kind == tabby {
			// It takes 1 for true, with no alternatives.
			body["top_logprobs"] = top
		}
	}
	if r.Infill != nil {
		url, err := s.putInfill(body, id, r)
		return url, body, err
	}
	var err error
	body["prompt"], err = id.prompt(r.Prompt)
	return s.Address.api + "/completions", body, err
}

// salt hides the caller's name, and cannot be guessed without the upstream's key.
func (s *Server) salt(scope string) string {
	mac := hmac.New(sha256.New, []byte(s.config.Key))
	mac.Write([]byte(scope))
	return hex.EncodeToString(mac.Sum(nil))
}

func (k *kind) putConstraint(body object, c sdk.Constraint) error {
	var key string
	switch source := json.RawMessage(c.Source); {
	case c.Kind == sdk.Unconstrained:
		return nil
	case len(c.Triggers)+len(c.Rules) > 0:
		return k.lacks("grammar", "a constraint with triggers or schema rules")
	case c.Kind == sdk.Regex:
		if key = k.regex; key == "" {
			return k.lacks("regex_pattern", "regular expressions")
		}
	case c.Kind == sdk.GBNF:
		if key = k.grammar; key == "" {
			return k.lacks("grammar", "GBNF grammars")
		}
	case k == ollama:
		body["format"] = source
	case k.bareSchema:
		body["json_schema"] = source
	case c.Source == `{"type":"object"}`:
		body["response_format"] = object{"type": "json_object"}
	default:
		body["response_format"] = object{"type": "json_schema", "json_schema": object{"name": "reply", "schema": source, "strict": c.Strict}}
	}
	if outer, inner, nested := strings.Cut(key, "."); nested {
		body[outer] = object{inner: c.Source}
	} else if key != "" {
		body[key] = c.Source
	}
	return nil
}

// prompt returns a string, or a list of token ids with any text among them.
func (k *kind) prompt(prompt sdk.Prompt) (any, error) {
	var (
		text     strings.Builder
		mixed    []any
		numbered bool
	)
	for _, part := range prompt {
		if part.Image != nil {
			return nil, k.lacks("prompt", "images in a raw prompt")
		}
		if piece := part.Text + part.Control; piece != "" {
			text.WriteString(piece)
			mixed = append(mixed, piece)
		}
		for _, token := range part.Tokens {
			mixed, numbered = append(mixed, token), true
		}
	}
	switch {
	case !numbered:
		return text.String(), nil
	case k == ollama || k == tabby:
		return nil, k.lacks("prompt", "token ids")
	case text.Len() > 0 && !k.llamaSampling:
		return nil, k.lacks("prompt", "text mixed with token ids")
	}
	return mixed, nil
}
