package sched

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

const (
	maxPenaltyWindow = 1 << 20
	// DRY searches for each breaker at each token.
	maxBreakers, maxBreakerBytes = 256, 256
)

// Params are the request keys that the scheduler reads, for an engine's [sdk.Plugin].
var Params = sdk.Schema{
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
		Doc: "The most draft tokens in one step; 0 turns speculation off. Default: as many as pay.",
	},
}

type params struct {
	CachePrompt bool `json:"cache_prompt"`
	MaxDraft    int  `json:"max_draft"`
	vocab.Truncation
	lineLimits
	Samplers        []string `json:"samplers"`
	TemperatureLast bool     `json:"temperature_last"`
	BannedStrings   []string `json:"banned_strings"`
	BadWords        []string `json:"bad_words"`
	Allowed         []int32  `json:"allowed_token_ids"`
	StopTokens      []int32  `json:"stop_token_ids"`
}

// readParams fills in what a request left out.
func (s *Scheduler) readParams(r *sdk.Request) (params, sample.Settings, error) {
	p := params{CachePrompt: true, MaxDraft: draft.MaxGuesses, Truncation: vocab.Truncation{Side: "left"}, TemperatureLast: true}
	if err := r.Extra.Decode(&p); err != nil {
		return p, sample.Settings{}, sdk.Errorf(sdk.Invalid, "%v", err)
	}
	settings, err := s.readSampling(r)
	if err != nil {
		return p, settings, err
	}
	p.BannedStrings = slices.DeleteFunc(p.BannedStrings, func(text string) bool { return text == "" })
	settings.Allowed, settings.BadWords = p.Allowed, s.spellWords(p.BadWords)
	// As in vLLM, stop tokens wait for min_tokens, and end a reply in spite of ignore_eos.
	if r.IgnoreEOS {
		settings.Ends = slices.DeleteFunc(slices.Clone(settings.Ends), func(id int32) bool { return slices.Contains(p.StopTokens, id) })
	} else {
		settings.Ends = slices.Concat(settings.Ends, p.StopTokens)
	}
	p.arrange(&settings)
	err = cmp.Or(blame("allowed_token_ids", s.vocab.Check(p.Allowed...)), blame("stop_token_ids", s.vocab.Check(p.StopTokens...)))
	return p, settings, err
}

func (s *Scheduler) plainText(id int32) string {
	if token := s.vocab.Token(id); !token.Control {
		return token.Spelling
	}
	return ""
}

func blame(key string, err error) error {
	if err == nil {
		return nil
	}
	return invalidParam(key, "%s: %v", key, err)
}

// spellWords gives each word's tokens at the start of a text, and after a space.
func (s *Scheduler) spellWords(words []string) (runs [][]int32) {
	for _, word := range words {
		if word = strings.TrimLeft(word, " "); word != "" {
			runs = append(runs, s.vocab.Encode(word), s.vocab.Encode(" "+word))
		}
	}
	return slices.DeleteFunc(runs, func(run []int32) bool { return len(run) == 0 })
}

// stages are llama.cpp's names, old and new.
var stages = map[string]sample.Stage{
	"penalties": sample.Penalties, "dry": sample.Repeats, "top_n_sigma": sample.TopNSigma, "top_k": sample.TopK,
	"typ_p": sample.Typical, "typ": sample.Typical, "typical": sample.Typical, "typical_p": sample.Typical,
	"top_p": sample.TopP, "nucleus": sample.TopP, "min_p": sample.MinP, "xtc": sample.XTC,
	"temperature": sample.Temperature, "temp": sample.Temperature, "infill": sample.Infill,
}

// arrange skips a name that it does not know: clients list samplers that are off, and a key that turns one on is refused.
func (p *params) arrange(settings *sample.Settings) {
	chain := sample.Stages()
	if len(p.Samplers) > 0 {
		chain = nil
	}
	for _, name := range p.Samplers {
		if stage, ok := stages[strings.ReplaceAll(name, "-", "_")]; ok {
			chain = append(chain, stage)
		}
	}
	if !p.TemperatureLast && len(p.Samplers) == 0 {
		chain = slices.Insert(chain, slices.Index(chain, sample.Repeats)+1, sample.Temperature)
	}
	settings.Arrange(chain)
}

func (s *Scheduler) readSampling(r *sdk.Request) (sample.Settings, error) {
	settings := sample.Resolve(r.Sampling, s.config.Sampling)
	dry, defaultBase := &settings.DRY, settings.DRY.Base
	for key, setting := range map[string]any{
		"repeat_last_n": &settings.RepeatWindow, "top_n_sigma": &settings.TopNSigma, "typical_p": &settings.TypicalP,
		"xtc_probability": &settings.XTCProbability, "xtc_threshold": &settings.XTCThreshold, "min_tokens": &settings.MinTokens,
		"dry_multiplier": &dry.Multiplier, "dry_base": &dry.Base, "dry_allowed_length": &dry.AllowedLength,
		"dry_penalty_last_n": &dry.Window, "dry_sequence_breakers": &dry.Breakers,
	} {
		if value, ok := r.Extra[key]; ok {
			if err := json.Unmarshal(value, setting); err != nil {
				return settings, sdk.Errorf(sdk.Invalid, "%s: %v", key, err)
			}
		}
	}
	// As in llama-server. tabbyAPI's clients send 0 for no choice.
	if dry.Base < 1 {
		dry.Base = defaultBase
	}
	dry.Spelling = func(id int32) string { return s.vocab.Token(id).Spelling }
	settings.InfillText = s.plainText
	dry.Breakers = slices.DeleteFunc(dry.Breakers, func(b string) bool { return b == "" })
	if len(dry.Breakers) > maxBreakers || slices.ContainsFunc(dry.Breakers, func(b string) bool { return len(b) > maxBreakerBytes }) {
		return settings, invalidParam("dry_sequence_breakers", "dry_sequence_breakers may have at most %d items, of %d bytes each", maxBreakers, maxBreakerBytes)
	}
	if settings.Ends, settings.Suppressed = s.vocab.Ends(), s.vocab.Suppressed(); r.IgnoreEOS {
		settings.MinTokens = math.MaxInt
	}
	for id := range settings.Bias {
		if err := s.vocab.Check(id); err != nil {
			return settings, err
		}
	}
	return settings, nil
}
