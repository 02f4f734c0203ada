package hf

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	sentencePieceFile = "tokenizer.model"
	addedTokensFile   = "added_tokens.json"
)

// SpaceMark stands for a space in SentencePiece vocabularies.
const SpaceMark = "▁"

// SentencePiece's numbers for the kinds of pieces, and for BPE among its algorithms.
const (
	normalPiece      = 1
	unknownPiece     = 2
	controlPiece     = 3
	userDefinedPiece = 4

	bpeAlgorithm = 2
)

type piece struct {
	text  string
	score float32
	kind  uint64
}

// pieceModel is what matters here of SentencePiece's ModelProto.
type pieceModel struct {
	pieces                             []piece
	algorithm, bos                     uint64
	byteFallback, spaceAfter           bool
	rewrites, dummyPrefix, joinsSpaces bool
}

// readSentencePiece gives tokenizer.model the pipeline that transformers gives it, and merges in the order of its scores.
func (t *Tokenizer) readSentencePiece() error {
	if _, err := Peek(t.Path); err != nil {
		return err
	}
	data, err := readUpTo(t.Path, maxJSONBytes)
	if err != nil {
		return err
	}
	m, err := parsePieceModel(data)
	var refused string
	switch {
	case err != nil:
		return Invalid(t.Path, "truncated, or not a SentencePiece model (%v), and there is no %s", err, TokenizerFile)
	case m.algorithm != bpeAlgorithm:
		refused = "is not BPE"
	case !m.byteFallback:
		refused = "has no byte_fallback"
	case m.rewrites || m.joinsSpaces || m.spaceAfter:
		refused = "normalizes text"
	}
	if refused != "" {
		return Unsupported(t.Path, "unsupported SentencePiece model that %s", refused)
	}

	config, scheme := t.folder.tokenizerConfig, "first"
	if !*cmp.Or(config.AddPrefixSpace, &m.dummyPrefix) {
		scheme = "never"
	} else if config.Legacy {
		scheme = "always"
	}
	t.PreTokenizer = &Step{Type: "Metaspace", Replacement: SpaceMark, PrependScheme: scheme, Split: new(false)}
	if m.bos < uint64(len(m.pieces)) {
		bos := &struct{ ID string }{cmp.Or(string(config.BOS), m.pieces[m.bos].text)}
		t.PostProcessor = &Step{Type: "TemplateProcessing", Single: []TemplatePiece{{bos}}}
	}

	ids := make(map[string]int, len(m.pieces))
	for id, p := range m.pieces {
		ids[p.text] = id
		if p.kind == unknownPiece {
			t.Model.Unknown = p.text
		}
	}
	t.Model.Type, t.Model.ByteFallback = "BPE", true
	t.Model.Vocab, _ = json.Marshal(ids)
	t.Model.Merges, _ = json.Marshal(mergesOf(m.pieces, ids))
	return t.gatherAdded(m.pieces)
}

// gatherAdded collects the added tokens from added_tokens.json, tokenizer.model and tokenizer_config.json. Later files
// override earlier ones.
func (t *Tokenizer) gatherAdded(pieces []piece) error {
	added := map[int]AddedToken{}
	if t.folder.Has(addedTokensFile) {
		var ids map[string]int
		if err := ReadJSON(t.folder.Path(addedTokensFile), &ids); err != nil {
			return err
		}
		for _, text := range slices.Sorted(maps.Keys(ids)) {
			added[ids[text]] = AddedToken{Content: text}
		}
	}
	for id, p := range pieces {
		if p.kind == unknownPiece || p.kind == controlPiece || p.kind == userDefinedPiece {
			added[id] = AddedToken{Content: p.text, Matching: Matching{Special: p.kind != userDefinedPiece}}
		}
	}
	maps.Copy(added, t.folder.tokenizerConfig.Added)
	for _, id := range slices.Sorted(maps.Keys(added)) {
		token := added[id]
		token.ID = id
		t.Added = append(t.Added, token)
	}
	return nil
}

// mergesOf lists every way to join two pieces into a third, best score first. Runs of spaces have equal scores.
// SentencePiece then takes the leftmost pair, and so keeps extending the longest piece, which the order here
// reproduces.
func mergesOf(pieces []piece, ids map[string]int) [][2]string {
	type scored struct {
		pair  [2]string
		score float32
	}
	var all []scored
	for _, p := range pieces {
		if p.kind != normalPiece && p.kind != userDefinedPiece {
			continue
		}
		for cut := range p.text {
			_, left := ids[p.text[:cut]]
			if _, right := ids[p.text[cut:]]; left && right {
				all = append(all, scored{[2]string{p.text[:cut], p.text[cut:]}, p.score})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b scored) int {
		return cmp.Or(cmp.Compare(b.score, a.score), len(b.pair[0])-len(a.pair[0]), len(b.pair[1])-len(a.pair[1]))
	})
	merges := make([][2]string, len(all))
	for i, s := range all {
		merges[i] = s.pair
	}
	return merges
}

// maxPieceBytes is SentencePiece's own limit. Finding a piece's merges takes the square of its length.
const maxPieceBytes = 8000

// parsePieceModel goes by the field numbers and the defaults of sentencepiece_model.proto.
func parsePieceModel(data []byte) (*pieceModel, error) {
	model, err := parseMessage(data)
	if err != nil {
		return nil, err
	}
	if len(model[1]) == 0 || len(model[2]) == 0 || len(model[3]) == 0 {
		return nil, errors.New("it lacks its pieces or its settings")
	}
	trainer, err := parseMessage(model.merged(2))
	if err != nil {
		return nil, err
	}
	normalizer, err := parseMessage(model.merged(3))
	if err != nil {
		return nil, err
	}
	m := &pieceModel{
		algorithm:    trainer.last(3, 1).number,
		spaceAfter:   trainer.last(24, 0).number != 0,
		byteFallback: trainer.last(35, 0).number != 0,
		bos:          trainer.last(41, 1).number,
		rewrites:     len(normalizer.last(2, 0).bytes) > 0,
		dummyPrefix:  normalizer.last(3, 1).number != 0,
		joinsSpaces:  normalizer.last(4, 1).number != 0,
	}
	for _, entry := range model[1] {
		fields, err := parseMessage(entry.bytes)
		if err != nil {
			return nil, err
		}
		text := fields.last(1, 0).bytes
		if len(text) == 0 || len(text) > maxPieceBytes || !utf8.Valid(text) {
			return nil, errors.New("a piece is empty, too long or not UTF-8")
		}
		m.pieces = append(m.pieces, piece{string(text), math.Float32frombits(uint32(fields.last(2, 0).number)), fields.last(3, normalPiece).number})
	}
	return m, nil
}

// message holds a protocol buffer's values by field number.
type message map[protowire.Number][]field

type field struct {
	number uint64
	bytes  []byte
}

func (m message) last(n protowire.Number, fallback uint64) field {
	if values := m[n]; len(values) > 0 {
		return values[len(values)-1]
	}
	return field{number: fallback}
}

// merged joins the values of a field that holds one message, which is how protocol buffers merge them.
func (m message) merged(n protowire.Number) (data []byte) {
	for _, value := range m[n] {
		data = append(data, value.bytes...)
	}
	return data
}

func parseMessage(data []byte) (message, error) {
	m := message{}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, errors.New("malformed protocol buffer")
		}
		_, _, tag := protowire.ConsumeTag(data)
		var f field
		switch value := data[tag:size]; kind {
		case protowire.VarintType:
			f.number, _ = protowire.ConsumeVarint(value)
		case protowire.Fixed32Type:
			bits, _ := protowire.ConsumeFixed32(value)
			f.number = uint64(bits)
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(value)
		}
		m[number], data = append(m[number], f), data[size:]
	}
	return m, nil
}
