// Package params reads a request for a native engine: its sampling settings, its adapters and the other keys of
// [Schema]. It fills in the defaults, and refuses what the model cannot do. Start at [Read].
package params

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

// Params is a request's settings. The fields with JSON names are keys of [Schema].
type Params struct {
	CachePrompt bool `json:"cache_prompt"`
	MaxDraft    int  `json:"max_draft"`
	vocab.Truncation
	LineLimits
	Samplers        []string `json:"samplers"`
	TemperatureLast bool     `json:"temperature_last"`
	BannedStrings   []string `json:"banned_strings"`
	BadWords        []string `json:"bad_words"`
	Allowed         []int32  `json:"allowed_token_ids"`
	StopTokens      []int32  `json:"stop_token_ids"`

	// Sampling holds every setting of the sampler, with the defaults filled in.
	Sampling sample.Settings `json:"-"`
	// Scales has the scale of each of the model's LoRA adapters.
	Scales []float32 `json:"-"`
}

// LineLimits are llama-server's ways to end an infill at the edge of a line. Each is off at 0 and below.
type LineLimits struct {
	Indent    int     `json:"n_indent"`
	PredictMS float64 `json:"t_max_predict_ms"`
}

// Model is what [Read] needs to know about the model.
type Model struct {
	Vocab *vocab.Vocab
	// Sampling holds the checkpoint's defaults.
	Sampling sdk.Sampling
	// Adapters is the number of LoRA adapters.
	Adapters int
}

// Read checks a request against the model, and fills in what the request left out.
func Read(r *sdk.Request, m Model) (Params, error) {
	p := Params{CachePrompt: true, MaxDraft: draft.MaxDraftTokens, Truncation: vocab.Truncation{Side: "left"}, TemperatureLast: true}
	if err := r.Extra.Decode(&p); err != nil {
		return p, sdk.Errorf(sdk.Invalid, "%v", err)
	}
	settings, err := m.readSampling(r)
	if err != nil {
		return p, err
	}
	p.BannedStrings = slices.DeleteFunc(p.BannedStrings, func(text string) bool { return text == "" })
	settings.Allowed, settings.BadWords = p.Allowed, m.tokenizeWords(p.BadWords)
	// As in vLLM, stop tokens are banned until min_tokens, and they end a reply despite ignore_eos.
	if r.IgnoreEOS {
		settings.Ends = slices.DeleteFunc(slices.Clone(settings.Ends), func(id int32) bool { return slices.Contains(p.StopTokens, id) })
	} else {
		settings.Ends = slices.Concat(settings.Ends, p.StopTokens)
	}
	p.arrange(&settings)
	p.Sampling = settings
	if err := cmp.Or(m.checkTokens("allowed_token_ids", p.Allowed), m.checkTokens("stop_token_ids", p.StopTokens)); err != nil {
		return p, err
	}
	p.Scales, err = adapterScales(r.Adapters, m.Adapters)
	return p, err
}

func (m Model) plainText(id int32) string {
	if token := m.Vocab.Token(id); !token.Control {
		return token.Piece
	}
	return ""
}

func (m Model) checkTokens(key string, ids []int32) error {
	if err := m.Vocab.Check(ids...); err != nil {
		return invalidParam(key, "%s: %v", key, err)
	}
	return nil
}

// tokenizeWords returns each word's tokens twice: as at the start of a text, and after a space.
func (m Model) tokenizeWords(words []string) (runs [][]int32) {
	for _, word := range words {
		if word = strings.TrimLeft(word, " "); word != "" {
			runs = append(runs, m.Vocab.Encode(word), m.Vocab.Encode(" "+word))
		}
	}
	return slices.DeleteFunc(runs, func(run []int32) bool { return len(run) == 0 })
}

// stages maps llama.cpp's sampler names, old and new, to the stages.
var stages = map[string]sample.Stage{
	"penalties": sample.Penalties, "dry": sample.Repeats, "top_n_sigma": sample.TopNSigma, "top_k": sample.TopK,
	"typ_p": sample.Typical, "typ": sample.Typical, "typical": sample.Typical, "typical_p": sample.Typical,
	"top_p": sample.TopP, "nucleus": sample.TopP, "min_p": sample.MinP, "xtc": sample.XTC,
	"temperature": sample.Temperature, "temp": sample.Temperature, "infill": sample.Infill,
}

// arrange sets the order of the samplers. It skips unknown names, because clients list samplers that are off, and a key
// that would turn one on is refused anyway.
func (p *Params) arrange(settings *sample.Settings) {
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

func (m Model) readSampling(r *sdk.Request) (sample.Settings, error) {
	settings := sample.Resolve(r.Sampling, m.Sampling)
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
	// llama-server does the same, and tabbyAPI's clients send 0 to mean the default.
	if dry.Base < 1 {
		dry.Base = defaultBase
	}
	dry.Piece = func(id int32) string { return m.Vocab.Token(id).Piece }
	settings.InfillText = m.plainText
	dry.Breakers = slices.DeleteFunc(dry.Breakers, func(b string) bool { return b == "" })
	if len(dry.Breakers) > maxBreakers || slices.ContainsFunc(dry.Breakers, func(b string) bool { return len(b) > maxBreakerBytes }) {
		return settings, invalidParam("dry_sequence_breakers", "dry_sequence_breakers may have at most %d items, of %d bytes each", maxBreakers, maxBreakerBytes)
	}
	if settings.Ends, settings.Suppressed = m.Vocab.Ends(), m.Vocab.Suppressed(); r.IgnoreEOS {
		settings.MinTokens = math.MaxInt
	}
	for id := range settings.Bias {
		if err := m.Vocab.Check(id); err != nil {
			return settings, err
		}
	}
	return settings, nil
}

func invalidParam(param, format string, args ...any) error {
	err := sdk.Errorf(sdk.Invalid, format, args...)
	err.Param = param
	return err
}
