package report

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk/requestkey"
)

// phrases are the parts of error messages that the history may store. A message from an engine, a template or an
// upstream may repeat anything that the client sent, so only the phrase that it contains is kept. %d matches a count.
var phrases = []string{
	// Templates.
	"the chat template takes too much work for this conversation", "the chat template recurses too deeply",
	"the chat template produces too much text", "the chat template leaves out a message that has an image",
	"the chat template cuts a message where an image stands", "the chat template does not print the assistant's last message",
	"only a last message from the assistant can be continued", "a message with tool calls cannot be continued",
	"nested more than %d levels deep", "messages must not be empty", "the chat template prints an image %d times",
	// Formats and calls.
	"this model's engine cannot enforce its format of calls", "tools cannot be combined with a regex or a grammar",
	"the format of this model's tool calls is not known", "this model's calls look like any other JSON",
	"this model's format cannot enforce", "cannot be enforced", "is invalid at",
	"the grammar has no rule named root", "the grammar is invalid at line %d, column %d", "is left-recursive",
	"the regular expression is invalid", "no text can meet the constraint", "the constraint has %d bytes, and the limit is %d",
	"the constraint is too complex", "the constraint is too ambiguous", "no token of this model can continue the reply within its constraint",
	"leaves no token that the reply's format allows", "has no token that the reply's format allows",
	"no token can be sampled: every logit is banned or not a number",
	// Prompts and images.
	"the prompt is empty", "the text has no tokens", "the prompt must not end with an image", "this model takes no images",
	"this model takes only one image in a prompt", "the image is not a PNG, JPEG, GIF, WebP or BMP file", "the image cannot be decoded",
	"the image is too large: %d × %d pixels, and the limit is %d megapixels", "the image is too narrow", "this model cannot take an image of %d × %d pixels",
	"this model cannot generate text",
	// Faults.
	"the model is being unloaded", "was overwritten while its model was loaded", "the engine broke the protocol",
	"the engine ended the reply without a reason",
	"the upstream answered %d", "the connection to the upstream failed", "the upstream's reply ended before it was complete",
	"the upstream gave up on the reply", "the upstream's content filter ended the reply",
	// The server's.
	"the client fell %d chunks behind",
}

// wholePhrases replace the phrases that would lack their subject or their remedy without the rest of the message.
var wholePhrases = map[string]string{
	"is invalid at": "a schema is invalid", "cannot be enforced": "a part of a schema cannot be enforced", "is left-recursive": "a rule is left-recursive",
	"this model's format cannot enforce": "this model's format of calls cannot enforce a schema",
	"the upstream answered 401":          "the upstream answered 401: check the model's api_key option",
	"the upstream answered 403":          "the upstream answered 403: check the model's api_key option",
	"the upstream answered 404":          "the upstream answered 404: check the model's urls and model options",
}

var anyPhrase = func() *regexp.Regexp {
	patterns := make([]string, len(phrases))
	for i, phrase := range phrases {
		patterns[i] = strings.ReplaceAll(regexp.QuoteMeta(phrase), "%d", `\d{1,9}`)
	}
	return regexp.MustCompile(strings.Join(patterns, "|"))
}()

// PhraseIn returns the first known phrase in a message, or "". It takes the first because a message's own words come
// before any text that it quotes.
func PhraseIn(message string) string {
	const searched = 1 << 10
	phrase := anyPhrase.FindString(message[:min(len(message), searched)])
	return cmp.Or(wholePhrases[phrase], phrase)
}

// knownKeys are the request keys, besides the samplers, that the history may name as the cause of a refusal.
// An upstream may name any key that the client made up, and that must not be stored.
var knownKeys = strings.Fields(`model messages input prompt tools tool_choice parallel_tool_calls response_format grammar json_schema
	chat_template_kwargs reasoning_effort max_tokens max_completion_tokens n stop seed logit_bias logprobs top_logprobs
	lora banned_strings allowed_token_ids truncate_prompt_tokens dimensions`)

// knownParam returns the sampler or the one of knownKeys that a path begins with, or "".
func knownParam(path string) string {
	if end := strings.IndexAny(path, ".["); end >= 0 {
		path = path[:end]
	}
	if _, isSampler := requestkey.FindSampler(path); isSampler || slices.Contains(knownKeys, path) {
		return path
	}
	return ""
}
