package hf

import (
	"cmp"
	"encoding/json"

	"github.com/tacho/tacho/sdk"
)

// tokenizerConfig is tokenizer_config.json.
type tokenizerConfig struct {
	BOS          spelling           `json:"bos_token"`
	EOS          spelling           `json:"eos_token"`
	Unknown      spelling           `json:"unk_token"`
	Pad          spelling           `json:"pad_token"`
	Mask         spelling           `json:"mask_token"`
	AddBOS       *bool              `json:"add_bos_token"`
	ChatTemplate template           `json:"chat_template"`
	Added        map[int]AddedToken `json:"added_tokens_decoder"`

	// These say where a tokenizer.model gets its leading space.
	AddPrefixSpace *bool `json:"add_prefix_space"`
	Legacy         bool  `json:"legacy"`
}

func (f *Folder) readTokenizerConfig() error {
	c := &f.tokenizerConfig
	// Older folders name their special tokens in a file of their own, under the same keys.
	if err := cmp.Or(f.readOptional("special_tokens_map.json", c), f.readOptional("tokenizer_config.json", c)); err != nil {
		return err
	}

	const file = "chat_template.jinja"
	if f.Has(file) {
		text, err := readText(f.Path(file))
		f.ChatTemplate, f.read = string(text), append(f.read, file)
		return err
	}
	if c.ChatTemplate == "" { // A multimodal model may have only its processor's.
		if err := f.readOptional("chat_template.json", c); err != nil {
			return err
		}
	}
	f.ChatTemplate = string(c.ChatTemplate)
	return nil
}

// Infill returns the fill-in-the-middle tokens that the tokenizer's config lists, which is quick to read. The tokenizer may have more.
func (f *Folder) Infill() sdk.InfillTokens {
	var spellings []string
	for _, token := range f.tokenizerConfig.Added {
		spellings = append(spellings, token.Content)
	}
	return sdk.FindInfill(spellings)
}

// spelling is a token, written as a string or as an object.
type spelling string

func (s *spelling) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(s))
	}
	return json.Unmarshal(data, &struct{ Content *string }{(*string)(s)})
}

// template is a chat template. JSON has it as a string, or as a list of named templates, of which "default" or else the
// first is used.
type template string

func (t *template) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var list []struct{ Name, Template string }
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	for i, entry := range list {
		if i == 0 || entry.Name == "default" {
			*t = template(entry.Template)
		}
	}
	return nil
}
