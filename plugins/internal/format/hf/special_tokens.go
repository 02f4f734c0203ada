package hf

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// controlSpelling matches tokens that look like control tokens, which many files fail to mark as special: DeepSeek's
// roles, or fill-in-the-middle tokens. llama.cpp's converter uses the same patterns.
var controlSpelling = regexp.MustCompile(`^(<\|.*\|>|<｜.*｜>|<unused.*>|<pad>|<mask>)$`)

// markSpecial marks an added token as special if it is BOS or EOS or looks like a control token, whatever its file says.
func (t *Tokenizer) markSpecial(added *AddedToken) {
	config, text := &t.folder.tokenizerConfig, spelling(added.Content)
	added.Special = added.Special || text == config.BOS || text == config.EOS || controlSpelling.MatchString(added.Content)
}

// CommonEnds are the tokens that end a reply in any model that has them as special tokens, as in llama.cpp. Many
// folders list only the end of text, and not the end of a turn, a tool call or an infill.
var CommonEnds = []string{
	"</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>",
	"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<turn|>", "<end_of_utterance>", "<EOT>",
	"<|return|>", "<|call|>", "<|tool_response>",
	"<|fim_pad|>", "<fim_pad>", "<|repo_name|>", "<reponame>", "<|file_sep|>",
}

// GLMStart begins every prompt of a GLM, and tells its vocabulary from others.
const GLMStart = "[gMASK]"

// IsGemma4 reports whether the folder holds a model of that family.
func (f *Folder) IsGemma4() bool { return strings.HasPrefix(strings.ToLower(f.Architecture), "gemma4") }

// findSpecialTokens sets the vocabulary's BOS, EOS, unknown, padding, mask and suppressed tokens.
func (t *Tokenizer) findSpecialTokens(v *Vocabulary, ids map[string]int) {
	config, listed := t.folder.tokenizerConfig, t.folder.tokenIDs
	// known returns the id of text, followed by the other ids. It drops duplicates, and ids that the model lacks.
	known := func(text spelling, others ...int) (list []int) {
		if id, ok := ids[string(text)]; ok && text != "" {
			list = append(list, id)
		}
		for _, id := range others {
			if id >= 0 && id < len(v.Tokens) && !slices.Contains(list, id) {
				list = append(list, id)
			}
		}
		return list
	}
	one := func(text spelling, others ...int) int { return append(known(text, others...), -1)[0] }
	special := func(text string) int {
		if id, ok := ids[text]; ok && v.Tokens[id].Special {
			return id
		}
		return -1
	}

	v.EOS = known(config.EOS, slices.Concat(listed.EOS, usualEnds(special))...)
	v.Unknown, v.Pad, v.Mask = one(cmp.Or(config.Unknown, spelling(t.Model.Unknown))), one(config.Pad, listed.Pad...), one(config.Mask)
	v.Suppressed = known("", listed.Suppressed...)

	prefix := t.prefix()
	v.BOS = one(cmp.Or(prefix, config.BOS), slices.Concat(listed.BOS, idList{special(GLMStart)})...)
	// Gemma 4 leaves BOS to its template, and writes nonsense after a raw prompt without one.
	v.AddBOS = prefix != "" || t.folder.IsGemma4()
	if config.AddBOS != nil {
		v.AddBOS = *config.AddBOS
	}
	v.makeControls()
}

// usualEnds returns the ids of the end tokens that are known by their spelling. special must return −1 for a token that
// the model lacks.
func usualEnds(special func(text string) int) (ends []int) {
	harmony := special("<|return|>") >= 0 && special("<|call|>") >= 0
	texts := slices.Clone(CommonEnds)
	if special(GLMStart) >= 0 { // GLM ends its turn by starting the next one.
		texts = append(texts, "<|user|>", "<|observation|>")
	}
	for _, text := range append(texts, "▁<EOT>") { // Code Llama's
		if text != "<|end|>" || !harmony { // In harmony, <|end|> only separates the reasoning from the answer.
			ends = append(ends, special(text))
		}
	}
	return ends
}

// makeControls makes BOS and EOS special. An ordinary token that a config happens to name stays text,
// unless every prompt is to begin with it.
func (v *Vocabulary) makeControls() {
	if v.BOS >= 0 {
		if bos := &v.Tokens[v.BOS]; bos.Text != "" && (bos.Added || v.AddBOS) {
			bos.Added, bos.Special = true, true
		} else {
			v.BOS = -1
		}
	}
	v.AddBOS = v.AddBOS && v.BOS >= 0
	if len(v.EOS) > 0 && v.Tokens[v.EOS[0]].Added {
		v.Tokens[v.EOS[0]].Special = true
	}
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
