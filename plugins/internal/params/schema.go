package params

import (
	"math"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

const (
	maxPenaltyWindow = 1 << 20
	// These bound DRY's sequence breakers, since it searches for each one at every token.
	maxBreakers, maxBreakerBytes = 256, 256
)

// Schema declares the request keys that [Read] reads, for an engine's [sdk.Plugin].
var Schema = sdk.Schema{
	{
		Name: "repeat_last_n", Type: sdk.TypeInt, Min: sdk.Some(-1.0), Max: sdk.Some[float64](maxPenaltyWindow),
		Doc: "How many of the latest tokens repeat_penalty looks at; -1 is all. Default 64.",
	},
	{
		Name: "dry_multiplier", Type: sdk.TypeFloat,
		Doc: "DRY's penalty for continuing a repeat of dry_allowed_length tokens; 0 or less is off. Default 0.",
	},
	{
		Name: "dry_base", Type: sdk.TypeFloat,
		Doc: "What each further token of a repeat multiplies DRY's penalty by. Default, and in place of less than 1: 1.75.",
	},
	{
		Name: "dry_allowed_length", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some[float64](sample.MaxRepeat),
		Doc: "How many tokens may repeat before DRY penalises the next. Default 2.",
	},
	{
		Name: "dry_penalty_last_n", Type: sdk.TypeInt, Min: sdk.Some(-1.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "How many of the latest tokens DRY looks at; -1 is all. Default 64.",
	},
	{
		Name: "dry_sequence_breakers", Type: sdk.TypeString, List: true,
		Doc: "Texts that end a repeat for DRY. Default: a line break, a colon, a double quote and an asterisk.",
	},
	{
		Name: "top_n_sigma", Type: sdk.TypeFloat,
		Doc: "Keeps the logits within this many standard deviations of the best; 0 or less is off. Default 0.",
	},
	{
		Name: "typical_p", Type: sdk.TypeFloat, Min: sdk.Some(0.0), Max: sdk.Some(1.0),
		Doc: "Keeps this much probability, from the tokens whose surprise is nearest the entropy. Default 1.",
	},
	{
		Name: "xtc_probability", Type: sdk.TypeFloat, Min: sdk.Some(0.0), Max: sdk.Some(1.0),
		Doc: "The chance of dropping all but the least likely of the tokens that reach xtc_threshold. Default 0.",
	},
	{
		Name: "xtc_threshold", Type: sdk.TypeFloat, Min: sdk.Some(0.0), Max: sdk.Some(1.0),
		Doc: "The probability from which XTC may drop a token. Default 0.1.",
	},
	{
		Name: "min_tokens", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "Bans end tokens and stop tokens until the reply has this many tokens. Default 0.",
	},
	{
		Name: "samplers", Type: sdk.TypeString, List: true,
		Doc: "The samplers to run, in order, by llama.cpp's names. Default: all but infill, with temperature last.",
	},
	{Name: "temperature_last", Type: sdk.TypeBool, Doc: "False applies the temperature straight after the penalties. Default true."},
	{Name: "banned_strings", Type: sdk.TypeString, List: true, Doc: "Texts that the reply never holds, in upper or lower case."},
	{Name: "bad_words", Type: sdk.TypeString, List: true, Doc: "Words whose tokens the reply never completes, with or without a space before them."},
	{
		Name: "allowed_token_ids", Type: sdk.TypeInt, List: true, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "The only tokens that may be sampled. Default: all.",
	},
	{
		Name: "stop_token_ids", Type: sdk.TypeInt, List: true, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "Tokens that end the reply, and are not part of it.",
	},
	{
		Name: "truncate_prompt_tokens", Type: sdk.TypeInt, Min: sdk.Some(-1.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "Cuts a longer prompt or input to this many tokens; -1 is as many as fit. Default: refuse one that does not fit.",
	},
	{
		Name: "truncation_side", Type: sdk.TypeString, Choices: []string{"left", "right"},
		Doc: "The end that is cut off. Default: left for a prompt, and right for an input to embed or rank.",
	},
	{
		Name: "n_indent", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some[float64](math.MaxInt32),
		Doc: "Ends the reply at a line that begins with fewer spaces and tabs than this. Default 0.",
	},
	{
		Name: "t_max_predict_ms", Type: sdk.TypeFloat,
		Doc: "Ends the reply at the first line break that comes this long after its first token; 0 or less is off. Default 0.",
	},
	{Name: "cache_prompt", Type: sdk.TypeBool, Doc: "False computes the whole prompt anew. Default true."},
	{
		Name: "max_draft", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some(1024.0),
		Doc: "The most draft tokens in one step; 0 turns speculation off. Default: as many as save time.",
	},
}
