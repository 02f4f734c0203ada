package engine

import (
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// vocabulary is read from a model that was loaded without weights. It can encode text only after use has given it the real model.
type vocabulary struct {
	*vocab.Vocab
	info   sdk.Vocab
	encode func(text string) []int32
}

func (v *vocabulary) use(weights llama.Model) {
	v.encode = libraryEncoder(llama.ModelGetVocab(weights))
}

func readVocab(weights llama.Model, corrections *tokenizer.Corrections) *vocabulary {
	handle := llama.ModelGetVocab(weights)
	v, size := &vocabulary{}, int(llama.VocabNTokens(handle))
	library := func(text string) []int32 { return v.encode(text) }
	if v.Vocab, v.info = corrections.Converted(size, library); v.Vocab != nil {
		return v
	}

	bos, eos := realBOS(handle), llama.VocabEOS(handle)
	tokens := make([]vocab.Token, size)
	for i := range tokens {
		id := llama.Token(i)
		attributes := llama.VocabGetAttr(handle, id)
		tokens[i] = vocab.Token{
			Piece:     spelling(handle, id),
			Control:   attributes&(llama.TokenAttrControl|llama.TokenAttrUnknown) != 0 || id == bos || id == eos,
			End:       llama.VocabIsEOG(handle, id),
			TrimLeft:  attributes&llama.TokenAttrLstrip != 0,
			TrimRight: attributes&llama.TokenAttrRstrip != 0,
		}
	}
	for _, id := range llama.VocabGetSuppressTokens(handle) { // libllama has dropped those out of range.
		tokens[id].Suppressed = true
	}
	named := namedInfill(handle)
	if strings.HasPrefix(named.Prefix, " ") {
		// If a file names Code Llama's infill tokens, libllama treats them as ordinary words. Give them the spelling
		// that they have in other files, so that a raw prompt's "<PRE> a <SUF>" still goes through the tokenizer.
		for _, id := range []llama.Token{llama.VocabFIMPre(handle), llama.VocabFIMSuf(handle), llama.VocabFIMMid(handle)} {
			tokens[id].Piece, tokens[id].Control = strings.Replace(tokens[id].Piece, " ", "▁", 1), true
		}
		named = sdk.InfillTokens{}
	}
	v.Vocab = vocab.New(tokens, corrections.Apply(tokens, library))
	if v.Describe().Infill.Prefix == "" {
		v.UseInfill(named)
	}
	v.info = v.Describe()
	v.info.BOS, v.info.EOS, v.info.AddBOS = spelling(handle, bos), spelling(handle, eos), llama.VocabGetAddBOS(handle)
	return v
}

// namedInfill returns the fill-in-the-middle tokens whose ids the file gives.
func namedInfill(vocab llama.Vocab) sdk.InfillTokens {
	spell := func(find func(llama.Vocab) llama.Token) string {
		return strings.ToValidUTF8(spelling(vocab, find(vocab)), "")
	}
	return checkpoint.NamedInfill(sdk.InfillTokens{
		Prefix: spell(llama.VocabFIMPre), Suffix: spell(llama.VocabFIMSuf), Middle: spell(llama.VocabFIMMid),
		Repo: spell(llama.VocabFIMRep), File: spell(llama.VocabFIMSep),
	})
}

// realBOS returns the BOS token, or TokenNull if it is an ordinary token. For a file that names none, libllama takes
// token 11, which is Qwen's comma.
func realBOS(vocab llama.Vocab) llama.Token {
	bos := llama.VocabBOS(vocab)
	if bos != llama.TokenNull && !llama.VocabGetAddBOS(vocab) && llama.VocabGetAttr(vocab, bos)&llama.TokenAttrNormal != 0 {
		return llama.TokenNull
	}
	return bos
}

func spelling(vocab llama.Vocab, id llama.Token) string {
	buffer := make([]byte, 32)
	n := llama.TokenToPiece(vocab, id, buffer, 0, true)
	if n < 0 {
		buffer = make([]byte, -n)
		n = llama.TokenToPiece(vocab, id, buffer, 0, true)
	}
	return string(buffer[:n])
}
