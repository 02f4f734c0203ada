// Package wordpiece is BERT's tokenizer, over a GGUF vocabulary.
//
// libllama has one, but it gives other tokens than the models were trained on: it keeps a third of each
// Korean syllable, drops the vowel signs of Indic scripts, and splits overlong words.
package wordpiece

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	// WordStart marks the pieces that begin a word.
	WordStart = "▁"
	// LongestWord is the number of characters past which a word is unknown.
	LongestWord = 100
	// LowercaseKey is a GGUF key that is true if absent.
	LowercaseKey = "tokenizer.ggml.normalizer.lowercase"
	// StripAccentsKey is a GGUF key that defaults to the value of LowercaseKey.
	StripAccentsKey = "tokenizer.ggml.normalizer.strip_accents"
)

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	// Pieces has the ids of all but the special tokens, which text never makes.
	Pieces                  map[string]int32
	Unknown                 int32
	Lowercase, StripAccents bool
}

// Encode returns a text's tokens.
func (t *Tokenizer) Encode(text string) (ids []int32) {
	word, length := []byte(WordStart), 0
	endWord := func() {
		if length > LongestWord {
			ids = append(ids, t.Unknown)
		} else if length > 0 {
			ids = t.appendPieces(ids, word)
		}
		word, length = word[:len(WordStart)], 0
	}
	for r := range t.normalize(text) {
		space, alone := unicode.IsSpace(r), standsAlone(r)
		if space || alone {
			endWord()
		}
		if !space {
			if length++; length <= LongestWord {
				word = utf8.AppendRune(word, r)
			}
		}
		if alone {
			endWord()
		}
	}
	endWord()
	return ids
}

// appendPieces takes the longest piece each time. A word with a part that none matches is unknown as a whole.
func (t *Tokenizer) appendPieces(ids []int32, word []byte) []int32 {
	before := len(ids)
	for start, end := 0, len(word); start < len(word); {
		// In mid-word, the mark would match a piece that begins one.
		misplaced := start > 0 && end-start > len(WordStart) && string(word[start:start+len(WordStart)]) == WordStart
		if id, ok := t.Pieces[string(word[start:end])]; ok && !misplaced {
			ids, start, end = append(ids, id), end, len(word)
			continue
		}
		_, size := utf8.DecodeLastRune(word[:end])
		if end -= size; end <= max(start, len(WordStart)) {
			return append(ids[:before], t.Unknown)
		}
	}
	return ids
}

func (t *Tokenizer) normalize(text string) iter.Seq[rune] {
	return func(yield func(rune) bool) {
		for i, r := range text {
			if r == utf8.RuneError || !strings.ContainsRune("\t\n\r", r) && isControl(r) {
				continue
			}
			spelling := text[i : i+utf8.RuneLen(r)]
			if t.StripAccents && unicode.Is(unicode9, r) {
				spelling = norm.NFD.String(spelling)
			}
			if t.Lowercase && spelling == "İ" { // the one capital whose small form is two characters
				spelling = "i\u0307"
			}
			for _, part := range spelling {
				if t.Lowercase {
					part = unicode.ToLower(part)
				}
				if accent := t.StripAccents && isAccent(part); !accent && !yield(part) {
					return
				}
			}
		}
	}
}

// ideographs are the ranges that Hugging Face's tokenizers take for Chinese.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

// standsAlone reports a character that is a word by itself.
func standsAlone(r rune) bool {
	return isPunctuation(r) || r < utf8.RuneSelf && unicode.IsSymbol(r) || unicode.Is(ideographs, r)
}
