package engine

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/wordpiece"
)

// encoderVocab turns text into an encoder's input. Text never becomes a control token.
type encoderVocab struct {
	encode func(text string) []int32
	// These are the special tokens that go before a text, after it, and between the two texts of a pair.
	before, after, between []int32
	secondType             int32
}

func readEncoderVocab(weights llama.Model, secondType int) *encoderVocab {
	vocab := llama.ModelGetVocab(weights)
	v := &encoderVocab{secondType: int32(secondType)}
	mark := func(wanted bool, id llama.Token) []int32 {
		if wanted && id != llama.TokenNull {
			return []int32{int32(id)}
		}
		return nil
	}
	if llama.GetVocabType(vocab) == llama.VocabTypeWPM {
		v.before, v.after = mark(true, llama.VocabBOS(vocab)), mark(true, llama.VocabSEP(vocab))
		v.between, v.encode = v.after, wordPieceEncoder(weights)
		return v
	}
	v.before, v.after = mark(llama.VocabGetAddBOS(vocab), llama.VocabBOS(vocab)), mark(llama.VocabGetAddEOS(vocab), llama.VocabEOS(vocab))
	v.between, v.encode = slices.Concat(v.after, mark(llama.VocabGetAddSEP(vocab), llama.VocabSEP(vocab))), libraryEncoder(vocab)
	return v
}

func (v *encoderVocab) single(text string) []int32 {
	return slices.Concat(v.before, v.encode(text), v.after)
}

// pairer takes a query, and returns a function that builds a reranker's input for each document.
type pairer func(query string) func(document string) []int32

// pair is a cross-encoder's [pairer].
func (v *encoderVocab) pair(query string) func(string) []int32 {
	first := slices.Concat(v.before, v.encode(query), v.between)
	return func(document string) []int32 {
		ids := slices.Concat(first, v.encode(document), v.after)
		for i := len(first); i < len(ids); i++ {
			ids[i] += v.secondType
		}
		return ids
	}
}

func wordPieceEncoder(weights llama.Model) func(string) []int32 {
	meta := func(key string) string {
		value, _ := llama.ModelMetaValStr(weights, key)
		return value
	}
	vocab := llama.ModelGetVocab(weights)
	t := &wordpiece.Tokenizer{Pieces: map[string]int32{}, Lowercase: meta(wordpiece.LowercaseKey) != "false"}
	t.StripAccents = cmp.Or(meta(wordpiece.StripAccentsKey), strconv.FormatBool(t.Lowercase)) == "true"
	t.Unknown = 100 // BERT's own, for a file that names none.
	if id, err := strconv.ParseInt(meta("tokenizer.ggml.unknown_token_id"), 10, 32); err == nil {
		t.Unknown = int32(id)
	}
	for id := range llama.VocabNTokens(vocab) {
		if llama.VocabGetAttr(vocab, llama.Token(id))&(llama.TokenAttrNormal|llama.TokenAttrUserDef) != 0 {
			t.Pieces[llama.VocabGetText(vocab, llama.Token(id))] = id
		}
	}
	return t.Encode
}

func libraryEncoder(vocab llama.Vocab) func(string) []int32 {
	return func(text string) (ids []int32) {
		for _, id := range llama.Tokenize(vocab, text, false, false) {
			ids = append(ids, int32(id))
		}
		return ids
	}
}
