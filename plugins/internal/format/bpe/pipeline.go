package bpe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/format/bpe/ollamabpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Pipeline is a checked tokenizer's normalizer and pre-tokenizer: the steps before BPE merging.
type Pipeline struct {
	// ByteLevel says that the vocabulary spells each byte as a character, as GPT-2's does. Otherwise it is a
	// SentencePiece vocabulary.
	ByteLevel bool

	// normalizer is "NFC", "Replace" for one that marks spaces, or empty.
	normalizer string
	// prepend says that the normalizer puts a space before each stretch of text between added tokens.
	prepend bool
	// prependScheme says which stretches Metaspace begins with a space.
	prependScheme string
	merging       ollamabpe.Config
}

// Read returns a folder's tokenizer and its pipeline, without decoding the large tables.
func Read(f *hf.Folder) (*hf.Tokenizer, *Pipeline, error) {
	t, err := f.Tokenizer()
	if err != nil {
		return nil, nil, err
	}
	p, err := ReadPipeline(t)
	if err != nil {
		return nil, nil, hf.Unsupported(t.Path, "%v", err)
	}
	return t, p, nil
}

// ReadPipeline checks a tokenizer's settings. It refuses any that it cannot reproduce exactly, since an approximation
// would silently change the tokens.
func ReadPipeline(t *hf.Tokenizer) (*Pipeline, error) {
	switch m := t.Model; {
	case m.Type != "BPE":
		return nil, fmt.Errorf("unsupported tokenizer type %q: only BPE is", m.Type)
	case m.Dropout != 0:
		return nil, errors.New("unsupported BPE dropout")
	case m.Prefix+m.Suffix != "":
		return nil, errors.New("unsupported continuing_subword_prefix or end_of_word_suffix")
	}
	for _, added := range t.Added {
		if added.SingleWord && !added.Special {
			return nil, fmt.Errorf("unsupported single_word on %q, which is not a special token", added.Content)
		}
	}
	steps := t.PreTokenizer.Flatten()
	p := &Pipeline{ByteLevel: len(steps) > 0 && steps[len(steps)-1].Type == "ByteLevel"}
	p.merging = ollamabpe.Config{ByteLevel: p.ByteLevel, IgnoreMerges: t.Model.IgnoreMerges}
	if err := p.readNormalizer(t.Normalizer.Flatten()); err != nil {
		return nil, err
	}
	read := p.readSentencePiece
	if p.ByteLevel {
		read = p.readByteLevel
	}
	if err := read(steps); err != nil {
		return nil, err
	}
	if !p.ByteLevel && !t.Model.ByteFallback {
		return nil, errors.New("unsupported SentencePiece vocabulary without byte_fallback")
	}
	if _, err := ollamabpe.New(p.merging, &hf.Vocabulary{}); err != nil { // The library refuses some patterns.
		return nil, err
	}
	return p, nil
}

// AddsSpace reports whether a SentencePiece pipeline puts a space before a text.
func (p *Pipeline) AddsSpace() bool {
	return p.prepend || p.prependScheme == "always" || p.prependScheme == "first"
}

// MayCompose reports whether a byte-level pipeline's normalizer could produce this text from a different one.
func (p *Pipeline) MayCompose(text string) bool {
	// NFC produces only three ASCII characters: from the Kelvin sign, and from two Greek marks.
	return p.normalizer == "NFC" && strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf || r == 'K' || r == ';' || r == '`' })
}

func (p *Pipeline) readNormalizer(steps []*hf.Step) error {
	if !p.ByteLevel && len(steps) == 2 && steps[0].Type == "Prepend" && steps[0].Prepend == hf.SpaceMark && marksSpaces(steps[1]) {
		p.prepend, steps = true, steps[1:]
	}
	for _, s := range steps {
		switch {
		case p.normalizer != "":
			return fmt.Errorf("unsupported normalizer %s after %s", s.Type, p.normalizer)
		case s.Type == "NFC", !p.ByteLevel && marksSpaces(s):
			p.normalizer = s.Type
		default:
			return fmt.Errorf("unsupported normalizer %s", s.Type)
		}
	}
	return nil
}

func marksSpaces(s *hf.Step) bool {
	return s.Type == "Replace" && s.Pattern.String == " " && s.Content == hf.SpaceMark
}

func (p *Pipeline) readByteLevel(steps []*hf.Step) error {
	for _, s := range steps {
		if !slices.Contains([]string{"ByteLevel", "Digits", "Split"}, s.Type) {
			return fmt.Errorf("unsupported pre-tokenizer %s", s.Type)
		}
	}
	p.merging.PreTokenizer = steps
	return nil
}

func (p *Pipeline) readSentencePiece(steps []*hf.Step) error {
	marked := p.normalizer == "Replace"
	for _, s := range steps {
		switch {
		case s.Type == "Metaspace" && p.merging.PreTokenizer == nil && !p.prepend:
			p.prependScheme = cmp.Or(s.PrependScheme, "always")
			if !slices.Contains([]string{"always", "first", "never"}, p.prependScheme) {
				return fmt.Errorf("unsupported prepend_scheme %q", p.prependScheme)
			}
			p.merging.PreTokenizer = []*hf.Step{s}
		case s.Type == "Split" && s.Pattern.String == " " && !s.Invert && marked:
			// Gemma splits on spaces, of which its normalizer has left none.
		default:
			return fmt.Errorf("unsupported pre-tokenizer %s in a vocabulary that is not byte-level", s.Type)
		}
	}
	if !marked && p.merging.PreTokenizer == nil {
		return errors.New("unsupported pipeline: it has neither ByteLevel, Metaspace nor a Replace of spaces")
	}
	return nil
}
