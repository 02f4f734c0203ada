// Package vocab converts between prompts and token ids, for every native engine. Start at [Vocab.TokenizeWithin]. Only
// a prompt's control parts become control tokens: text that spells one stays text.
package vocab

import (
	"context"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/sdk"
)

// Token is one entry of a vocabulary.
type Token struct {
	Piece   string
	Control bool
	// End marks a token that ends a reply.
	End bool
	// Suppressed marks a token that a prompt may hold, and a reply must not.
	Suppressed bool
	// A control token with TrimLeft or TrimRight swallows the white space on that side of it.
	TrimLeft, TrimRight bool
}

// Vocab converts between prompts and token ids. It is safe for concurrent use.
type Vocab struct {
	tokens      []Token
	encode      func(text string) []int32
	control     map[string]int32
	ends        []int32
	suppressed  []int32
	forGrammars func() *grammar.Vocabulary
	infill      sdk.InfillTokens
	// promoted are the control tokens that the tokenizer itself takes for text.
	promoted []int32
	// EncodeFirst is set, before any use, if the text that opens a prompt is encoded differently.
	EncodeFirst func(text string) []int32
	// ReadImage is set, before any use, if the model takes images. It is called concurrently.
	ReadImage func(file []byte) (Image, error)
	// OneImage is set with it if a prompt may have only one.
	OneImage bool
}

var _ sdk.Tokenizer = (*Vocab)(nil)

// New takes the tokens in order of id, and a function that encodes text without control tokens.
func New(tokens []Token, encode func(text string) []int32) *Vocab {
	joinSpellings(tokens)
	v := &Vocab{tokens: tokens, encode: encode, control: map[string]int32{}}
	v.forGrammars = sync.OnceValue(v.arrange)
	spellings := make([]string, len(tokens))
	for id, t := range tokens {
		if spellings[id] = t.Piece; t.Control {
			v.control[t.Piece] = int32(id)
		}
		if t.End {
			v.ends = append(v.ends, int32(id))
		}
		if t.Suppressed {
			v.suppressed = append(v.suppressed, int32(id))
		}
	}
	v.UseInfill(sdk.FindInfill(spellings))
	return v
}

// joinSpellings moves the tokens' texts into one string. Scattered among the garbage from loading them, they would keep
// those pages of the heap in use.
func joinSpellings(tokens []Token) {
	var joined strings.Builder
	for _, t := range tokens {
		joined.WriteString(t.Piece)
	}
	rest := joined.String()
	for i, t := range tokens {
		tokens[i].Piece, rest = rest[:len(t.Piece)], rest[len(t.Piece):]
	}
}

// Size is the number of tokens.
func (v *Vocab) Size() int { return len(v.tokens) }

// Token returns the entry of an id that passes [Vocab.Check].
func (v *Vocab) Token(id int32) Token { return v.tokens[id] }

// Ends lists the tokens that end a reply.
func (v *Vocab) Ends() []int32 { return v.ends }

// Suppressed lists the tokens that a reply must not hold.
func (v *Vocab) Suppressed() []int32 { return v.suppressed }

// Encode tokenizes text from the middle of a prompt. It makes no control tokens.
func (v *Vocab) Encode(text string) []int32 { return v.encode(text) }

// ForGrammars returns the tokens as a trie, which it builds at the first call.
func (v *Vocab) ForGrammars() *grammar.Vocabulary { return v.forGrammars() }

func (v *Vocab) arrange() *grammar.Vocabulary {
	tokens := make([]grammar.Token, len(v.tokens))
	for id, t := range v.tokens {
		tokens[id] = grammar.Token{Piece: t.Piece, Control: t.Control, End: t.End}
	}
	arranged := grammar.NewVocabulary(tokens)
	arranged.Encode = v.encode
	return arranged
}

// Describe returns the size and the control tokens.
func (v *Vocab) Describe() sdk.Vocab {
	described := sdk.Vocab{Size: len(v.tokens), Infill: v.infill}
	for _, t := range v.tokens {
		if t.Control && t.Piece != "" && utf8.ValidString(t.Piece) {
			described.Control = append(described.Control, t.Piece)
		}
	}
	return described
}

// Detokenize implements [sdk.Tokenizer].
func (v *Vocab) Detokenize(_ context.Context, ids []int32) ([][]byte, error) {
	if err := v.Check(ids...); err != nil {
		return nil, err
	}
	pieces := make([][]byte, len(ids))
	for i, id := range ids {
		pieces[i] = []byte(v.tokens[id].Piece)
	}
	return pieces, nil
}

// Check refuses an id that is not in the vocabulary.
func (v *Vocab) Check(ids ...int32) error {
	for _, id := range ids {
		if id < 0 || int(id) >= len(v.tokens) {
			return sdk.Errorf(sdk.Invalid, "token id %d is outside the vocabulary of %d", id, len(v.tokens))
		}
	}
	return nil
}

// CheckDraft returns an error if a model with the other vocabulary cannot draft for one with this. They may differ in
// the padding at their ends, and in the names of control tokens.
func (v *Vocab) CheckDraft(other *Vocab) error {
	const padding = 256
	if difference := len(v.tokens) - len(other.tokens); difference > padding || difference < -padding {
		return sdk.Errorf(sdk.Invalid, "its vocabulary has %d tokens and the model's has %d", len(other.tokens), len(v.tokens))
	}
	for id := range min(len(v.tokens), len(other.tokens)) {
		if a, b := v.tokens[id], other.tokens[id]; a.Piece != b.Piece && !a.Control && !b.Control {
			return sdk.Errorf(sdk.Invalid, "its vocabulary differs: token %d is %q there and %q in the model", id, b.Piece, a.Piece)
		}
	}
	return nil
}
