package chat

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestCut(t *testing.T) {
	m := NewControlTokens(testVocab)
	require.Empty(t, m.Cut(""))
	require.Equal(t, sdk.Prompt{{Control: "<s>"}, {Control: "§"}, {Text: "a"}}, m.Cut("<s>§a"))
	for text, want := range map[string]string{
		"<|end|>!<|end|>?":     "«<|end|>!»«<|end|>»?",
		"<<|go|><|en":          "<«<|go|>»<|en",
		string(maskBase + 'a'): string(maskBase + 'a'),
	} {
		require.Equal(t, want, show(m.Cut(text)))
	}
}

func TestRawAddsBOSOnce(t *testing.T) {
	m := NewControlTokens(sdk.Vocab{BOS: "<s>", AddBOS: true})
	require.Equal(t, "«<s>»", show(m.Raw("")))
	require.Equal(t, "«<s>»a", show(m.Raw("a")))
	require.Equal(t, "«<s>»a", show(m.Raw("<s>a")))
	require.Equal(t, "a", show(m.Cut("a")))
	require.Equal(t, "a", show(NewControlTokens(sdk.Vocab{BOS: "<s>"}).Raw("a")))
	require.Equal(t, "a", show(NewControlTokens(sdk.Vocab{AddBOS: true}).Raw("a")))
}

func TestThousandsOfControlTokens(t *testing.T) {
	vocab := sdk.Vocab{Control: []string{""}}
	for i := range 6000 {
		vocab.Control = append(vocab.Control, fmt.Sprintf("<unused%d>", i))
	}
	require.Equal(t, "«<unused5999>»<unused6000>«<unused5>»", show(NewControlTokens(vocab).Cut("<unused5999><unused6000><unused5>")))
}
