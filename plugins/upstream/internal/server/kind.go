package server

import "github.com/tacho/tacho/sdk"

// kind is what one kind of server needs in a request. Replies are read by the fields that they have.
type kind struct {
	name string
	// owner is the owned_by of its models.
	owner string
	// health says that it has a /health which costs nothing.
	health bool
	// regex, grammar and budget are the keys of those features, with a dot for nesting. Empty means that it has none.
	regex, grammar, budget string
	// bareSchema takes a JSON Schema under json_schema, and not in a response_format.
	bareSchema bool
	// llamaSampling marks llama-server's forms: repeat_penalty for repetition_penalty, false to ban a token, and
	// prompts that mix text with ids.
	llamaSampling bool
	// noTopK is the top_k that keeps every candidate.
	noTopK int
	// thinkingSwitch needs enable_thinking among the template's variables to turn thinking on or off.
	thinkingSwitch bool
	// salt keeps caches apart by cache_salt.
	salt bool
	// strictLimit refuses a limit beyond the context, and ends a text completion after 16 tokens unless it has one.
	strictLimit bool
	// quietMiss leaves cached_tokens out when it is 0.
	quietMiss bool
	// timingsPerToken has llama-server's timings_per_token and return_progress, and continuousUsage has vLLM's
	// continuous_usage_stats. With either, a reply that is cut short has its counts.
	timingsPerToken, continuousUsage bool
	// continues says that the server continues a last message from the assistant, whether or not it is asked to.
	continues bool
}

var (
	llama = &kind{
		name: "llama-server", owner: "llamacpp", health: true,
		grammar: "grammar", budget: "reasoning_budget_tokens", bareSchema: true, llamaSampling: true, thinkingSwitch: true,
		timingsPerToken: true, continues: true,
	}
	// tabbyAPI's /health lists past errors, and stays 503 after it has recovered from them.
	tabby = &kind{
		name: "tabbyapi", owner: "tabbyAPI",
		regex: "regex_pattern", grammar: "grammar_string", budget: "reasoning_budget_tokens", bareSchema: true, thinkingSwitch: true,
	}
	freeToken = &kind{name: "freetoken", owner: "FreeToken", health: true, noTopK: -1, quietMiss: true}
	vLLM      = &kind{
		name: "vllm", owner: "vllm", health: true,
		regex: "structured_outputs.regex", grammar: "structured_outputs.grammar", budget: "thinking_token_budget",
		noTopK: -1, thinkingSwitch: true, salt: true, strictLimit: true, continuousUsage: true,
	}
	sglang = &kind{
		name: "sglang", owner: "sglang", regex: "regex", grammar: "ebnf",
		noTopK: -1, thinkingSwitch: true, salt: true, strictLimit: true, quietMiss: true, continuousUsage: true,
	}
	tacho = &kind{
		name: "tacho", owner: "tacho", health: true,
		regex: "regex_pattern", grammar: "grammar", budget: "reasoning_budget_tokens", llamaSampling: true, salt: true, timingsPerToken: true,
	}
	ollama  = &kind{name: "ollama", continues: true}
	generic = &kind{name: "openai"}

	kinds = []*kind{llama, tabby, freeToken, vLLM, sglang, ollama, tacho, generic}
)

// Kinds names the kinds of server.
func Kinds() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

func (k *kind) lacks(param, feature string) error {
	e := sdk.Errorf(sdk.Unsupported, "this model's upstream (%s) does not support %s", k.name, feature)
	e.Param = param
	return e
}

// checkEnding refuses a chat that the server would continue, when the client wants a new reply.
func (k *kind) checkEnding(chat *sdk.Chat) error {
	if n := len(chat.Messages); k.continues && !chat.Continue && n > 0 && chat.Messages[n-1].Role == "assistant" {
		return k.lacks("messages", "a new reply after the assistant's own: end with another role's message, or set continue_final_message")
	}
	return nil
}
