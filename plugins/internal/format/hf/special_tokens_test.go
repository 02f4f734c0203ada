package hf_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// withAdded reads a vocabulary whose added tokens have the ids from 3 on. Those that begin with ! are not called special.
func withAdded(t *testing.T, added string, content files) *hf.Vocabulary {
	var tokens []hf.AddedToken
	for i, word := range strings.Fields(added) {
		text, plain := strings.CutPrefix(word, "!")
		tokens = append(tokens, hf.AddedToken{ID: 3 + i, Content: text, Matching: hf.Matching{Special: !plain}})
	}
	list, err := json.Marshal(tokens)
	require.NoError(t, err)
	content[hf.TokenizerFile] = `{"added_tokens": ` + string(list) + `, "model": {"vocab": {"a": 0, "b": 1, "<EOT>": 2}, "merges": ["a b"]}}`
	tokenizer, err := open(t, content).Tokenizer()
	require.NoError(t, err)
	v, err := tokenizer.Vocabulary(12)
	require.NoError(t, err)
	return v
}

func TestEndTokens(t *testing.T) {
	for added, want := range map[string]string{
		"<eos> <start_of_turn> <end_of_turn> !</s>":         "<eos> <end_of_turn>",
		"<eos> <|turn> <turn|> <|tool_response>":            "<eos> <turn|> <|tool_response>",
		"<|return|> <|end|> <|call|> <|start|>":             "<|return|> <|call|>",
		"<|endoftext|> <|end|> <|user|>":                    "<|endoftext|> <|end|>",
		"<|endoftext|> [gMASK] <|user|> <|observation|>":    "<|endoftext|> <|user|> <|observation|>",
		"<|im_end|> !<|fim_prefix|> !<|fim_pad|> !</think>": "<|im_end|> <|fim_pad|>",
	} {
		v := withAdded(t, added, files{hf.ConfigFile: `{"model_type": "x", "eos_token_id": 3}`})
		var ends []string
		for _, id := range v.EOS {
			ends = append(ends, v.Tokens[id].Text)
		}
		require.Equal(t, want, strings.Join(ends, " "))
	}
}

func TestIDsOfAMultimodalModel(t *testing.T) {
	v := withAdded(t, "<a> <b> <c> <d>", files{
		hf.ConfigFile: `{"model_type": "x", "eos_token_id": null, "pad_token_id": 6,
			"text_config": {"bos_token_id": 3, "eos_token_id": [4, 5], "pad_token_id": 0}}`,
		"generation_config.json": `{"suppress_tokens": [6, 99]}`,
	})
	require.Equal(t, []any{3, []int{4, 5}, 6, []int{6}}, []any{v.BOS, v.EOS, v.Pad, v.Suppressed})
}

func TestGemma4BeginsWithBOS(t *testing.T) {
	for family, want := range map[string]bool{"gemma4_text": true, "qwen3": false} {
		require.Equal(t, want, withAdded(t, "<bos>", files{hf.ConfigFile: `{"model_type": "` + family + `", "bos_token_id": 3}`}).AddBOS)
	}
}

func TestWhichAddedTokensAreSpecial(t *testing.T) {
	v := withAdded(t, "!<｜User｜> !<|fim_prefix|> !<unused7> !<think> !<b>", files{"tokenizer_config.json": `{"added_tokens_decoder": {
		"1": {"content": "<taken id>"}, "8": {"content": "<|audio|>"}, "9": {"content": "<think>"}, "10": {"content": "<tts>"}, "12": {"content": "<past>"}}}`})
	var special, plain []string
	for _, token := range v.Tokens {
		if token.Special {
			special = append(special, token.Text)
		} else if token.Added {
			plain = append(plain, token.Text)
		}
	}
	require.Equal(t, []string{"<｜User｜>", "<|fim_prefix|>", "<unused7>", "<|audio|>"}, special)
	require.Equal(t, []string{"<think>", "<b>", "<tts>"}, plain)
}
