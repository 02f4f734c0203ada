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
	// Some files write a size as 4096.0. This is no first resort, as a copy of the file must keep its floats.
	return decodeJSON(f.Path(ConfigFile), wholeFloat.ReplaceAll(f.config, []byte("$1$2$3")), dst)
}

// These match a string too, so as to leave it as it is.
var (
	wholeFloat = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|(\d)\.0+([^\deE])`)
	infinity   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|Infinity`)
)

// spellInfinity turns Python's Infinity, which is not JSON, into a number that Python reads as the same.
func spellInfinity(config []byte) []byte {
	return infinity.ReplaceAllFunc(config, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("1e999")
	})
}

// TextPart is the folder as the language model within a multimodal one sees it: its config.json is text_config.
// Without that key it is the whole.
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

// readGeneration follows readConfig, whose token ids it overrides.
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
	// Sections shares the pairs out among time, height and width, in Qwen's multimodal models. Text has one position for all.
	Sections []int `json:"mrope_section"`
}

// Rope reads rope_parameters, or the older rope_theta and rope_scaling, over a family's defaults. Those of a
// scaling hold only in a file that has neither object.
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
	// People add rope_scaling by hand to a file of either age, so it has the last word.
	r, err := f.DecodeRope(defaults, c.Parameters, c.Scaling)
	// Phi-3 has this beside the objects, and so have the Llamas made from it. In transformers it overrides theirs.
	r.OriginalContext = cmp.Or(c.OriginalContext, r.OriginalContext)
	return r, err
}

func isObject(raw json.RawMessage) bool { return len(raw) > 0 && raw[0] == '{' }

// DecodeRope lays objects from config.json over a rope's defaults, in order. It skips those that are absent.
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
