package hf

import (
	"encoding/json"
	"slices"
)

// Tokenizer is tokenizer.json. Its large tables stay undecoded until [Tokenizer.Vocabulary].
type Tokenizer struct {
	Normalizer    *Step `json:"normalizer,omitzero"`
	PreTokenizer  *Step `json:"pre_tokenizer,omitzero"`
	PostProcessor *Step `json:"post_processor,omitzero"`
	Model         struct {
		Type         string          `json:"type,omitzero"`
		ByteFallback bool            `json:"byte_fallback,omitzero"`
		Dropout      float64         `json:"dropout,omitzero"`
		IgnoreMerges bool            `json:"ignore_merges,omitzero"`
		Prefix       string          `json:"continuing_subword_prefix,omitzero"`
		Suffix       string          `json:"end_of_word_suffix,omitzero"`
		Unknown      string          `json:"unk_token,omitzero"`
		LongestWord  int             `json:"max_input_chars_per_word,omitzero"`
		Vocab        json.RawMessage `json:"vocab,omitzero"`
		Merges       json.RawMessage `json:"merges,omitzero"`
	} `json:"model,omitzero"`
	Added []AddedToken `json:"added_tokens,omitzero"`

	// Path is the file that the tokenizer was read from.
	Path   string `json:"-"`
	folder *Folder
}

// AddedToken is matched whole, before BPE.
type AddedToken struct {
	ID      int    `json:"id,omitzero"`
	Content string `json:"content,omitzero"`
	Matching
}

// Matching says how an added token is found in a text.
type Matching struct {
	// Special tokens are not text.
	Special bool `json:"special,omitzero"`
	// Normalized tokens are looked for after the normalizer has run.
	Normalized bool `json:"normalized,omitzero"`
	SingleWord bool `json:"single_word,omitzero"`
	// LStrip and RStrip swallow the white space on that side.
	LStrip bool `json:"lstrip,omitzero"`
	RStrip bool `json:"rstrip,omitzero"`
}

// Step is a stage of a tokenizer's pipeline. Type decides which fields apply.
type Step struct {
	Type    string `json:"type,omitzero"`
	Pattern struct {
		Regex, String string `json:",omitzero"`
	} `json:"pattern,omitzero"`
	Behavior         string          `json:"behavior,omitzero"`
	Invert           bool            `json:"invert,omitzero"`
	IndividualDigits bool            `json:"individual_digits,omitzero"`
	AddPrefixSpace   bool            `json:"add_prefix_space,omitzero"`
	UseRegex         *bool           `json:"use_regex,omitzero"` // true when absent
	Content          string          `json:"content,omitzero"`
	Prepend          string          `json:"prepend,omitzero"`
	Replacement      string          `json:"replacement,omitzero"`
	PrependScheme    string          `json:"prepend_scheme,omitzero"`
	Split            *bool           `json:"split,omitzero"` // true when absent
	Single           []TemplatePiece `json:"single,omitzero"`

	// For BertNormalizer.
	CleanText    bool  `json:"clean_text,omitzero"`
	Chinese      bool  `json:"handle_chinese_chars,omitzero"`
	Lowercase    bool  `json:"lowercase,omitzero"`
	StripAccents *bool `json:"strip_accents,omitzero"` // as Lowercase when absent

	// A Sequence has one of these.
	Normalizers   []*Step `json:"normalizers,omitzero"`
	PreTokenizers []*Step `json:"pretokenizers,omitzero"`
	Processors    []*Step `json:"processors,omitzero"`
}

// TemplatePiece is a special token that a post-processor adds, or else the text.
type TemplatePiece struct {
	SpecialToken *struct{ ID string }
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

// otherTokenizers are tokenizer files that cannot be read. A folder that has only one of them gets an error that names it.
var otherTokenizers = []string{"tekken.json", "vocab.json"}

// HasTokenizer reports whether a tokenizer of any format is there yet.
func (f *Folder) HasTokenizer() bool {
	return f.Has(TokenizerFile) || f.Has(sentencePieceFile) || slices.ContainsFunc(otherTokenizers, f.Has)
}

// tokenizerFiles names what [Folder.Tokenizer] reads.
func (f *Folder) tokenizerFiles() []string {
	switch {
	case f.Has(TokenizerFile) || !f.Has(sentencePieceFile):
		return []string{TokenizerFile}
	case f.Has(addedTokensFile):
		return []string{sentencePieceFile, addedTokensFile}
	}
	return []string{sentencePieceFile}
}

// Tokenizer reads tokenizer.json, or builds the equivalent from tokenizer.model.
func (f *Folder) Tokenizer() (*Tokenizer, error) {
	name := f.tokenizerFiles()[0]
	t := &Tokenizer{Path: f.Path(name), folder: f}
	var err error
	if name == sentencePieceFile {
		err = t.readSentencePiece()
	} else if other := slices.IndexFunc(otherTokenizers, f.Has); other >= 0 && !f.Has(name) {
		err = Unsupported(t.Path, "missing, and %s cannot take its place; transformers' save_pretrained writes one", otherTokenizers[other])
	} else {
		err = ReadJSON(t.Path, t)
	}
	if err != nil {
		return nil, err
	}
	for i := range t.Added {
		t.markSpecial(&t.Added[i])
	}
	return t, nil
}
