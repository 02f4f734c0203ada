package hf

import (
	"cmp"
	"encoding/json"
	"regexp"

	"github.com/tacho/tacho/sdk"
)

// DecodeConfig decodes config.json into a family's own struct. Fields without a key keep what they hold.
func (f *Folder) DecodeConfig(dst any) error {
	if json.Unmarshal(f.config, dst) == nil {
		return nil
	}
	// Some files write a size as 4096.0. This is only a fallback, since a copy of the file must keep its floats.
	return decodeJSON(f.Path(ConfigFile), wholeFloat.ReplaceAll(f.config, []byte("$1$2$3")), dst)
}

// These also match JSON strings, so that text inside a string is left unchanged.
var (
	wholeFloat = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|(\d)\.0+([^\deE])`)
	infinity   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|Infinity`)
)

// spellInfinity replaces Python's Infinity, which is not JSON, with a number that Python also reads as infinity.
func spellInfinity(config []byte) []byte {
	return infinity.ReplaceAllFunc(config, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("1e999")
	})
}

// TextPart returns a view of a multimodal folder in which text_config stands for config.json. Without that key it
// returns the folder itself.
func (f *Folder) TextPart() (*Folder, error) {
	var c struct {
		Text json.RawMessage `json:"text_config"`
	}
	if err := f.DecodeConfig(&c); err != nil || !isObject(c.Text) {
		return f, err
	}
	part := *f
	part.config = c.Text
	return &part, nil
}

func (f *Folder) readConfig() (err error) {
	if f.config, err = readText(f.Path(ConfigFile)); err != nil {
		return err
	}
	f.config, f.read = spellInfinity(f.config), append(f.read, ConfigFile)
	var c struct {
		Architectures []string `json:"architectures"`
		ModelType     string   `json:"model_type"`
		Text          tokenIDs `json:"text_config"`
	}
	if err := f.DecodeConfig(&c); err != nil {
		return err
	}
	f.tokenIDs = c.Text
	if err := f.DecodeConfig(&f.tokenIDs); err != nil {
		return err
	}
	if f.Architecture = cmp.Or(append(c.Architectures, c.ModelType)...); f.Architecture == "" {
		return Invalid(f.Path(ConfigFile), "not a transformers configuration: it names no architecture")
	}
	return nil
}

// readGeneration reads generation_config.json. It must run after readConfig, whose token ids it overrides.
func (f *Folder) readGeneration() error {
	g := struct {
		*tokenIDs
		Temperature       *float64 `json:"temperature"`
		TopK              *float64 `json:"top_k"` // some files write 50.0
		TopP              *float64 `json:"top_p"`
		MinP              *float64 `json:"min_p"`
		RepetitionPenalty *float64 `json:"repetition_penalty"`
	}{tokenIDs: &f.tokenIDs}
	if err := f.readOptional("generation_config.json", &g); err != nil {
		return err
	}
	f.Sampling = sdk.Sampling{
		Temperature:   optional[float64](g.Temperature),
		TopK:          optional[int](g.TopK),
		TopP:          optional[float64](g.TopP),
		MinP:          optional[float64](g.MinP),
		RepeatPenalty: optional[float64](g.RepetitionPenalty),
	}
	return nil
}

func optional[T int | float64](p *float64) sdk.Opt[T] {
	if p == nil {
		return sdk.Opt[T]{}
	}
	return sdk.Some(T(*p))
}

type tokenIDs struct {
	BOS        idList `json:"bos_token_id"`
	EOS        idList `json:"eos_token_id"`
	Pad        idList `json:"pad_token_id"`
	Suppressed idList `json:"suppress_tokens"`
}

// idList is written as one id or as several.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n': // null
		return nil
	case '[':
		return json.Unmarshal(data, (*[]int)(l))
	}
	*l = idList{0}
	return json.Unmarshal(data, &(*l)[0])
}

// Rope describes a model's rotary position embedding. A zero number was not given.
type Rope struct {
	// Type is "default", "linear", "yarn", "llama3" or another of transformers' names.
	Type            string  `json:"rope_type"`
	Theta           float64 `json:"rope_theta"`
	PartialFactor   float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`

	// For llama3.
	LowFreqFactor  float64 `json:"low_freq_factor"`
	HighFreqFactor float64 `json:"high_freq_factor"`

	// For yarn.
	AttentionFactor float64 `json:"attention_factor"`
	BetaFast        float64 `json:"beta_fast"`
	BetaSlow        float64 `json:"beta_slow"`
	MScale          float64 `json:"mscale"`
	MScaleAllDim    float64 `json:"mscale_all_dim"`
	Truncate        bool    `json:"truncate"`

	// For longrope.
	ShortFactor []float64 `json:"short_factor"`
	LongFactor  []float64 `json:"long_factor"`

	// QueryGrowth makes queries larger past the original context, in Ministral 3.
	QueryGrowth float64 `json:"llama_4_scaling_beta"`
	// Sections divides the rotated pairs among time, height and width, for M-RoPE in Qwen's multimodal models. Text has
	// the same position in all three.
	Sections []int `json:"mrope_section"`
}

// Rope reads rope_parameters, or the older rope_theta and rope_scaling, over a family's defaults. A family's default
// scaling applies only if the file has neither object.
func (f *Folder) Rope(defaults Rope) (Rope, error) {
	c := struct {
		Theta           float64         `json:"rope_theta"`
		PartialFactor   float64         `json:"partial_rotary_factor"`
		OriginalContext float64         `json:"original_max_position_embeddings"`
		Scaling         json.RawMessage `json:"rope_scaling"`
		Parameters      json.RawMessage `json:"rope_parameters"`
	}{Theta: defaults.Theta, PartialFactor: defaults.PartialFactor}
	if err := f.DecodeConfig(&c); err != nil {
		return Rope{}, err
	}
	if isObject(c.Parameters) || isObject(c.Scaling) || defaults.Type == "" {
		defaults = Rope{Truncate: true}
	}
	defaults.Theta, defaults.PartialFactor = cmp.Or(c.Theta, 10000), c.PartialFactor
	// People add rope_scaling by hand to both old and new files, so it takes precedence.
	r, err := f.DecodeRope(defaults, c.Parameters, c.Scaling)
	// Phi-3, and the Llamas derived from it, have this key outside the objects. In transformers it overrides the one inside.
	r.OriginalContext = cmp.Or(c.OriginalContext, r.OriginalContext)
	return r, err
}

func isObject(raw json.RawMessage) bool { return len(raw) > 0 && raw[0] == '{' }

// DecodeRope applies objects from config.json over the defaults, in order. It skips nil objects.
func (f *Folder) DecodeRope(defaults Rope, objects ...json.RawMessage) (Rope, error) {
	r := struct {
		Rope
		OldType string `json:"type"`
	}{Rope: defaults}
	for _, raw := range objects {
		if raw == nil {
			continue
		}
		earlier := r.Type
		r.Type, r.OldType = "", ""
		if err := decodeJSON(f.Path(ConfigFile), raw, &r); err != nil {
			return Rope{}, err
		}
		r.Type = cmp.Or(r.Type, r.OldType, earlier)
	}
	r.Type = cmp.Or(r.Type, "default")
	return r.Rope, nil
}
