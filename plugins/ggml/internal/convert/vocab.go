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

// llama.cpp's parsers need to see some special tokens, so it takes those for text. Its converter does that to
// Gemma 4's, and libllama itself to harmony's.
var (
	gemma4Marks  = []string{"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", `<|"|>`}
	harmonyMarks = []string{"<|start|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|call|>", "<|calls|>"}
)

// bpeMetadata returns the tokenizer.* keys for a model with that many embeddings. All but one are for libllama, as
// llama.cpp's converter writes them. [tokenizer.OriginalKey] has what they cannot say.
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
		// It looks for added tokens once more, in the normalized text.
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
	addRoles(meta, v)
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

// texts spells the tokens so that libllama does not abort: it cuts one at a NUL, and takes no two alike.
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
		case s.model == "llama" && token.Added && !token.Special: // It finds and prints those as they are spelled.
			text = strings.ReplaceAll(text, hf.SpaceMark, " ")
		}
		for text != token.Text && taken[text] {
			text = fmt.Sprintf("[%s %d]", text, id)
		}
		texts[id], taken[text] = text, true
	}
	return texts
}

// scores puts the tokens in the order of the merges that first make them, as libllama joins SentencePiece's by score.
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

// addRoles names the tokens that begin, end and pad a text. libllama finds those for filling in the middle by their spelling.
func addRoles(meta gguf.Metadata, v *hf.Vocabulary) {
	ids := map[string]int{"bos": v.BOS, "unknown": v.Unknown, "padding": v.Pad, "mask": v.Mask}
	if len(v.EOS) > 0 {
		if ids["eos"] = v.EOS[0]; v.BOS < 0 { // libllama would take an ordinary token.
			ids["bos"] = v.EOS[0]
		}
		// There are two more keys, for the ends that it does not know by their spelling.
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

// loadableName respells a model's name where libllama would take it for a Phi-3, and fail for want of that model's tokens.
func loadableName(meta gguf.Metadata) string {
	name, texts := meta["general.name"].(string), meta["tokenizer.ggml.tokens"].([]string)
	for _, needed := range []string{"<unk>", "<s>", "</s>", "<|endoftext|>"} {
		if !slices.Contains(texts, needed) {
			return phi3Name.ReplaceAllString(name, "${1}_3")
		}
	}
	return name
}
