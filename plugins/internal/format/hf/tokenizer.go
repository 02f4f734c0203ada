package hf

import (
	"encoding/json"
	"slices"
)

// Tokenizer is tokenizer.json. Its large tables stay undecoded until [Tokenizer.Vocabulary].
type Tokenizer struct {
	Normalizer    *Step `json:"normalizer"`
	PreTokenizer  *Step `json:"pre_tokenizer"`
	PostProcessor *Step `json:"post_processor"`
	Model         struct {
		Type         string          `json:"type"`
		ByteFallback bool            `json:"byte_fallback"`
		Dropout      float64         `json:"dropout"`
		IgnoreMerges bool            `json:"ignore_merges"`
		Prefix       string          `json:"continuing_subword_prefix"`
		Suffix       string          `json:"end_of_word_suffix"`
		Unknown      string          `json:"unk_token"`
		LongestWord  int             `json:"max_input_chars_per_word"`
		Vocab        json.RawMessage `json:"vocab"`
		Merges       json.RawMessage `json:"merges"`
	} `json:"model"`
	Added []struct {
		ID      int    `json:"id"`
		Content string `json:"content"`
		Matching
	} `json:"added_tokens"`

	folder *Folder
}

// Matching says how an added token is found in a text.
type Matching struct {
	// Special tokens are not text.
	Special bool `json:"special"`
	// Normalized tokens are looked for after the normalizer has run.
	Normalized bool `json:"normalized"`
	SingleWord bool `json:"single_word"`
	// LStrip and RStrip swallow the white space on that side.
	LStrip bool `json:"lstrip"`
	RStrip bool `json:"rstrip"`
}

// Step is a stage of a tokenizer's pipeline. Type decides which fields apply.
type Step struct {
	Type    string `json:"type"`
	Pattern struct {
		Regex, String string
	} `json:"pattern"`
	Behavior         string `json:"behavior"`
	Invert           bool   `json:"invert"`
	IndividualDigits bool   `json:"individual_digits"`
	AddPrefixSpace   bool   `json:"add_prefix_space"`
	UseRegex         *bool  `json:"use_regex"` // true when absent
	Content          string `json:"content"`
	Prepend          string `json:"prepend"`
	Replacement      string `json:"replacement"`
	PrependScheme    string `json:"prepend_scheme"`
	Split            *bool  `json:"split"` // true when absent
	Single           []struct {
		SpecialToken *struct{ ID string }
	} `json:"single"`

	// For BertNormalizer.
	CleanText    bool  `json:"clean_text"`
	Chinese      bool  `json:"handle_chinese_chars"`
	Lowercase    bool  `json:"lowercase"`
	StripAccents *bool `json:"strip_accents"` // as Lowercase when absent

	// A Sequence has one of these.
	Normalizers   []*Step `json:"normalizers"`
	PreTokenizers []*Step `json:"pretokenizers"`
	Processors    []*Step `json:"processors"`
}

// Flatten lists a stage's steps in order, with sequences opened. A nil stage has none.
func (s *Step) Flatten() []*Step {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*Step{s}
	}
	var steps []*Step
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors) {
		steps = append(steps, inner.Flatten()...)
	}
	return steps
}

// Tokenizer reads tokenizer.json.
func (f *Folder) Tokenizer() (*Tokenizer, error) {
	t := &Tokenizer{folder: f}
	if err := ReadJSON(f.Path(TokenizerFile), t); err != nil {
		return nil, err
	}
	return t, nil
}
