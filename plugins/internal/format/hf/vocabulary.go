package hf

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// Vocabulary is a BPE tokenizer's tables, and the tokens that begin and end a text.
type Vocabulary struct {
	// Tokens is indexed by id. No two share a spelling.
	Tokens []Token
	// Merges holds "left right" pairs, best first.
	Merges []string
	// BOS is −1 if the model has none.
	BOS    int
	AddBOS bool
	// EOS lists the ids that end a reply, the tokenizer's own first.
	EOS []int
}

// Token is an entry of a [Vocabulary]. The zero Token is an id that the tokenizer does not use.
type Token struct {
	Text string
	// Added tokens are matched whole, before BPE.
	Added bool
	Matching
}

// Vocabulary decodes the tables of a BPE tokenizer, for a model with that many embeddings.
func (t *Tokenizer) Vocabulary(size int) (*Vocabulary, error) {
	path := t.folder.Path(TokenizerFile)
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
	t.findEnds(v, ids)
	return v, nil
}

// Tokens lists the tokens by id, for a model with that many embeddings, and gives each spelling's id.
// It leaves out added tokens that have none, such as the image token of Gemma 3's text models.
func (t *Tokenizer) Tokens(size int) (tokens []Token, ids map[string]int, err error) {
	path := t.folder.Path(TokenizerFile)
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

func (t *Tokenizer) findEnds(v *Vocabulary, ids map[string]int) {
	config := t.folder.tokenizerConfig
	// known lists a spelling's id and then the other ids, each once and only if the model has it.
	known := func(text spelling, others idList) (list []int) {
		if id, ok := ids[string(text)]; ok {
			list = append(list, id)
		}
		for _, id := range others {
			if id >= 0 && id < len(v.Tokens) && !slices.Contains(list, id) {
				list = append(list, id)
			}
		}
		return list
	}
	v.EOS = known(config.EOS, t.folder.tokenIDs.EOS)

	prefix := t.prefix()
	v.BOS = append(known(cmp.Or(prefix, config.BOS), t.folder.tokenIDs.BOS), -1)[0]
	v.AddBOS = prefix != ""
	if config.AddBOS != nil {
		v.AddBOS = *config.AddBOS
	}
	v.AddBOS = v.AddBOS && v.BOS >= 0
}

// prefix returns the token that the post-processor puts before every text, if any.
func (t *Tokenizer) prefix() spelling {
	for _, step := range t.PostProcessor.Flatten() {
		if len(step.Single) > 0 && step.Single[0].SpecialToken != nil {
			return spelling(step.Single[0].SpecialToken.ID)
		}
	}
	return ""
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
