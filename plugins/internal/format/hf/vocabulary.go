package hf

import (
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Vocabulary is a BPE tokenizer's tables, and the tokens that begin and end a text.
type Vocabulary struct {
	// Tokens is indexed by id. No two share a spelling.
	Tokens []Token
	// Merges holds "left right" pairs, best first.
	Merges []string
	// Each of these is −1 if the model has none.
	BOS, Unknown, Pad, Mask int
	AddBOS                  bool
	// EOS lists the ids that end a reply, the tokenizer's own first.
	EOS []int
	// Suppressed lists the ids that a reply must not hold.
	Suppressed []int
}

// Token is an entry of a [Vocabulary]. The zero Token is an id that the tokenizer does not use.
type Token struct {
	Text string
	// Added tokens are matched whole, before BPE.
	Added bool
	Matching
}

// Byte returns the byte that a SentencePiece token such as <0x0A> stands for.
func (t Token) Byte() (byte, bool) {
	if len(t.Text) == len("<0x00>") && strings.HasPrefix(t.Text, "<0x") && strings.HasSuffix(t.Text, ">") {
		if b, err := hex.DecodeString(t.Text[3:5]); err == nil {
			return b[0], true
		}
	}
	return 0, false
}

// Vocabulary decodes the tables of a BPE tokenizer, for a model with that many embeddings.
func (t *Tokenizer) Vocabulary(size int) (*Vocabulary, error) {
	path := t.Path
	tokens, ids, err := t.Tokens(size)
	if err != nil {
		return nil, err
	}
	var merges []merge
	if err := decodeJSON(path, t.Model.Merges, &merges); err != nil {
		return nil, err
	}
	if len(merges) == 0 {
		return nil, Invalid(path, "the vocabulary's merges are empty")
	}
	v := &Vocabulary{Tokens: tokens, Merges: make([]string, len(merges))}
	for i, m := range merges {
		v.Merges[i] = string(m)
	}
	t.addFromConfig(v, ids)
	t.findSpecialTokens(v, ids)
	return v, nil
}

// Tokens returns the tokens by id and the id of each spelling, for a model with size embeddings. It leaves out added
// tokens that have no embedding, such as the image token of Gemma 3's text models.
func (t *Tokenizer) Tokens(size int) (tokens []Token, ids map[string]int, err error) {
	path := t.Path
	if err := decodeJSON(path, t.Model.Vocab, &ids); err != nil {
		return nil, nil, err
	}
	if len(ids) == 0 {
		return nil, nil, Invalid(path, "the vocabulary is empty")
	}
	tokens = make([]Token, size)
	for _, added := range t.Added {
		ids[added.Content] = added.ID
		if added.ID >= size || added.Content == "" {
			delete(ids, added.Content)
		}
	}
	for _, added := range t.Added {
		if id, ok := ids[added.Content]; ok && id >= 0 {
			tokens[id] = Token{Text: added.Content, Added: true, Matching: added.Matching}
		}
	}
	for text, id := range ids {
		if id < 0 || id >= size {
			return nil, nil, Invalid(path, "token %q has id %d, outside the model's vocab_size of %d", text, id, size)
		}
		switch token := &tokens[id]; {
		case token.Added, text == "": // an added token wins an id that it shares with an ordinary one
		case token.Text != "":
			return nil, nil, Invalid(path, "tokens %q and %q both have id %d", min(text, token.Text), max(text, token.Text), id)
		default:
			token.Text = text
		}
	}
	return tokens, ids, nil
}

// addFromConfig gives unused ids the tokens that only tokenizer_config.json lists, as transformers does.
func (t *Tokenizer) addFromConfig(v *Vocabulary, ids map[string]int) {
	listed := t.folder.tokenizerConfig.Added
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		added := listed[id]
		t.markSpecial(&added)
		_, taken := ids[added.Content]
		if taken || added.Content == "" || added.SingleWord && !added.Special || id < 0 || id >= len(v.Tokens) || v.Tokens[id].Text != "" {
			continue
		}
		v.Tokens[id], ids[added.Content] = Token{Text: added.Content, Added: true, Matching: added.Matching}, id
	}
}

// merge is written as "left right" or, in newer files, as a pair.
type merge string

func (m *merge) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(m))
	}
	var pair [2]string
	err := json.Unmarshal(data, &pair)
	*m = merge(strings.Join(pair[:], " "))
	return err
}
