package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// llama.cpp treats these special tokens as text, since its parsers need to see them. Its converter does so for Gemma
// 4's, and libllama itself for harmony's.
var (
	gemma4Marks  = []string{"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", `<|"|>`}
	harmonyMarks = []string{"<|start|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|call|>", "<|calls|>"}
)

// bpeMetadata returns the tokenizer.* keys for a model with size embeddings. They are as llama.cpp's converter writes
// them, plus [tokenizer.OriginalKey] for what those cannot express.
func bpeMetadata(f *hf.Folder, size int) (gguf.Metadata, error) {
	s, err := readTokenizer(f)
	if err != nil {
		return nil, err
	}
	v, err := s.Vocabulary(size)
	if err != nil {
		return nil, err
	}
	texts, types := s.texts(v), make([]int32, size)
	native := s.pipeline.ByteLevel && tokenizer.Inexact[s.pre] == ""
	for id, token := range v.Tokens {
		types[id] = s.tokenType(token)
		// libllama would find harmony's marks in a client's text, and cannot find what GGUF cannot spell.
		native = native && !slices.Contains(harmonyMarks, token.Text) && (token.Text == "" || token.Text == texts[id])
		// libllama also looks for added tokens a second time, in the normalized text.
		native = native && (types[id] != tokenizer.UserDefined || !s.pipeline.MayCompose(token.Text))
	}
	meta := gguf.Metadata{
		"tokenizer.ggml.model":         s.model,
		"tokenizer.ggml.tokens":        texts,
		"tokenizer.ggml.token_type":    types,
		"tokenizer.ggml.merges":        v.Merges,
		"tokenizer.ggml.add_bos_token": v.AddBOS,
		tokenizer.OriginalKey:          tokenizer.Record(s.Tokenizer, v, texts, native),
	}
	if s.pre != "" {
		meta["tokenizer.ggml.pre"] = s.pre
	}
	if !s.pipeline.ByteLevel {
		meta["tokenizer.ggml.scores"], meta["tokenizer.ggml.add_space_prefix"] = scores(v), s.pipeline.AddsSpace()
	}
	if f.ChatTemplate != "" {
		meta["tokenizer.chat_template"] = f.ChatTemplate
	}
	addSpecialTokens(meta, v)
	return meta, nil
}

func (s sourceTokenizer) tokenType(token hf.Token) int32 {
	_, isByte := token.Byte()
	switch {
	case token.Text == "":
		return tokenizer.Unused
	case token.Special && (s.model != "gemma4" || !slices.Contains(gemma4Marks, token.Text)):
		return tokenizer.Control
	case isByte && !s.pipeline.ByteLevel:
		return tokenizer.Byte
	case token.Added:
		return tokenizer.UserDefined
	}
	return tokenizer.Normal
}

// texts returns spellings of the tokens on which libllama does not abort. It cuts a token at a NUL, and requires all to
// be distinct.
func (s sourceTokenizer) texts(v *hf.Vocabulary) []string {
	texts, taken := make([]string, len(v.Tokens)), make(map[string]bool, len(v.Tokens))
	for _, token := range v.Tokens {
		taken[token.Text] = true
	}
	for id, token := range v.Tokens {
		text := token.Text
		switch {
		case text == "" || strings.Contains(text, "\x00"):
			text = fmt.Sprintf("[PAD%d]", id)
		case s.model == "llama" && token.Added && !token.Special: // libllama matches and prints added tokens literally.
			text = strings.ReplaceAll(text, hf.SpaceMark, " ")
		}
		for text != token.Text && taken[text] {
			text = fmt.Sprintf("[%s %d]", text, id)
		}
		texts[id], taken[text] = text, true
	}
	return texts
}

// scores ranks each token by the first merge that produces it, since libllama merges SentencePiece tokens by score.
func scores(v *hf.Vocabulary) []float32 {
	ranks := make(map[string]int, len(v.Tokens))
	for rank, merge := range slices.Backward(v.Merges) {
		ranks[strings.Replace(merge, " ", "", 1)] = rank
	}
	scores := make([]float32, len(v.Tokens))
	for id, token := range v.Tokens {
		rank, merged := ranks[token.Text]
		if !merged {
			rank = len(v.Merges)
		}
		scores[id] = float32(-rank)
	}
	return scores
}

// addSpecialTokens writes the ids of BOS, EOS and the other special tokens. libllama finds the infill tokens by their spelling.
func addSpecialTokens(meta gguf.Metadata, v *hf.Vocabulary) {
	ids := map[string]int{"bos": v.BOS, "unknown": v.Unknown, "padding": v.Pad, "mask": v.Mask}
	if len(v.EOS) > 0 {
		if ids["eos"] = v.EOS[0]; v.BOS < 0 { // libllama would take an ordinary token.
			ids["bos"] = v.EOS[0]
		}
		// GGUF has two more keys, which serve for end tokens that libllama does not know by their spelling.
		others := slices.DeleteFunc(slices.Clone(v.EOS[1:]), func(id int) bool { return slices.Contains(hf.CommonEnds, v.Tokens[id].Text) })
		for i, role := range []string{"eot", "eom"}[:min(2, len(others))] {
			ids[role] = others[i]
		}
	}
	for role, id := range ids {
		if id >= 0 {
			meta["tokenizer.ggml."+role+"_token_id"] = uint32(id)
		}
	}
	var suppressed []int32
	for _, id := range v.Suppressed {
		suppressed = append(suppressed, int32(id))
	}
	if suppressed != nil {
		meta["tokenizer.ggml.suppress_tokens"] = suppressed
	}
}

var phi3Name = regexp.MustCompile(`(?i)(phi)-?3`)

// loadableName alters a model's name if libllama would take it for a Phi-3, and then fail because that model's tokens
// are missing.
func loadableName(meta gguf.Metadata) string {
	name, texts := meta["general.name"].(string), meta["tokenizer.ggml.tokens"].([]string)
	for _, needed := range []string{"<unk>", "<s>", "</s>", "<|endoftext|>"} {
		if !slices.Contains(texts, needed) {
			return phi3Name.ReplaceAllString(name, "${1}_3")
		}
	}
	return name
}
