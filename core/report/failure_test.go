package report

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestFailuresAreInTheServersWords(t *testing.T) {
	blame := func(kind sdk.ErrorKind, param, message string) error {
		return &sdk.Error{Kind: kind, Param: param, Message: message}
	}
	for want, err := range map[Failure]error{
		"": nil,
		"the prompt has 1,231,000 tokens, and the limit is 512":                   sdk.ContextLengthError(1231000, 512),
		"the prompt has at least 8,193 tokens, and the limit is 512":              &sdk.Error{Kind: sdk.ContextLength, PromptTokens: 8193, ContextTokens: 512, Message: "Counting stopped."},
		"the upstream answered 401: check the model's api_key option":             blame(sdk.Invalid, "", "the upstream answered 401: jam"),
		"the prompt is over the limit of 4,096 tokens":                            &sdk.Error{Kind: sdk.ContextLength, ContextTokens: 4096},
		"the prompt does not fit in the model's context":                          sdk.Errorf(sdk.ContextLength, "jam"),
		"the client closed the connection":                                        context.Canceled,
		"the client fell 64 chunks behind":                                        fmt.Errorf("the client fell 64 chunks behind: %w", context.Canceled),
		"messages: the engine refused it as invalid":                              blame(sdk.Invalid, "messages", "no jam"),
		"tools: the engine does not support it":                                   blame(sdk.Unsupported, "tools[1].jam", "no jam"),
		"repetition_penalty: the engine does not support it":                      blame(sdk.Unsupported, "repetition_penalty", "no jam"),
		"the upstream answered 400":                                               blame(sdk.Invalid, "jam", "the upstream answered 400: the prompt is empty, jam"),
		"the model's engine or upstream is overloaded\nthe upstream answered 429": sdk.Errorf(sdk.Overloaded, "the upstream answered 429: jam"),
		`n of model "m" is … in …, and may be 2 or odd`: Refuse(sdk.Invalid, "n", "%s of model %q is %.40q in %v, and may be %d or %s, not %d",
			"n", "m", "jam", []string{"jam"}, 2, Own("odd"), int32(7)),
		"format: the constraint is too complex": Refuse(sdk.Invalid, "format", "%s: %v", "format", sdk.Errorf(sdk.Invalid, "jam: the constraint is too complex")),
	} {
		require.Equal(t, want, failureOf(Record{Model: "m", Err: err}))
	}
}

func TestAFaultsDetailIsShortAndForAdmins(t *testing.T) {
	f := Fault("it failed", "first\n"+strings.Repeat("é", 5000)+"\nlast")
	require.Equal(t, Failure("it failed"), f.For(false))
	require.Regexp(t, `^it failed: first é{50,100} … é{50,100} last$`, f.For(true))
}

// If a message were reworded, the history would silently stop recognising its phrase.
func TestEachPhraseIsInSomeMessage(t *testing.T) {
	var source strings.Builder
	for _, folder := range []string{"core", "plugins", "sdk"} {
		require.NoError(t, filepath.WalkDir(filepath.Join("..", "..", folder), func(path string, d fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || d.Name() == "phrases.go" {
				return err
			}
			text, err := os.ReadFile(path)
			source.Write(text)
			return err
		}))
	}
	for _, phrase := range phrases {
		require.True(t, strings.Contains(source.String(), phrase), "no message says %q: change it in phrases.go too", phrase)
	}
}
