package chat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// knowing is a template that prints those levels of a variable, and does as told with any other.
func knowing(variable, levels, otherwise string) string {
	return `{% set e = ` + variable + ` | default("unset") %}{% if e in "unset ` + levels + `".split() %}{{ e }}{% else %}` + otherwise + `{% endif %}`
}

const refuse = `{{ raise_exception("unknown level") }}`

func TestEffortGoesToTheNearestLevel(t *testing.T) {
	for _, test := range []struct{ name, source, want string }{
		{"as Qwen3.8", knowing("reasoning_effort", "low medium xhigh", refuse), "low low low medium xhigh xhigh xhigh"},
		{"its own word for none", knowing("reasoning_effort", "no_think low high", refuse), "no_think low low high high high high"},
		{"its own variable", knowing("thinking_effort", "low high max", refuse), "low low low high high max max"},
		{"only the top is known", knowing("reasoning_effort", "max", "usual"), "usual usual usual usual usual max max"},
		{"only the bottom is known", knowing("reasoning_effort", "low", "usual"), "low low low usual usual usual usual"},
		{"high is the default", knowing("reasoning_effort", "low medium", "usual"), "low low low medium usual usual usual"},
		{"the rest are ignored", knowing("reasoning_effort", "low medium high", "usual"), "low low low medium high high high"},
		{"only none is known", knowing("reasoning_effort", "none", "usual"), "none usual usual usual usual usual usual"},
	} {
		var got []string
		for _, level := range effortLevels {
			got = append(got, rendered(t, test.source, sdk.Chat{Messages: turns("u"), Effort: level}))
		}
		require.Equal(t, test.want, strings.Join(got, " "), test.name)
	}
}

func TestEffortInOtherWords(t *testing.T) {
	source := knowing("reasoning_effort", "low xhigh deep", refuse)
	for effort, want := range map[string]string{"deep": "deep", "auto": "unset", "Minimal": "low"} {
		require.Equal(t, want, rendered(t, source, sdk.Chat{Messages: turns("u"), Effort: effort}))
	}
	require.Equal(t, "xhigh", rendered(t, source, sdk.Chat{Messages: turns("u"), Kwargs: []byte(`{"reasoning_effort": "high"}`)}))
}

func TestTemplatesTakeEveryEffort(t *testing.T) {
	want := map[string]string{
		"Kimi-K3 minimal": "`thinking_effort=low`", "tencent-Hy3 medium": "reasoning_effort:high", "tencent-Hy3 none": "reasoning_effort:no_think",
		"muse-glimmer low": "strength: low", "deepseek-ai-DeepSeek-V4 xhigh": "Reasoning Effort:", "openai-gpt-oss-120b minimal": "Reasoning: low",
		"harmony minimal": "Effort: low", "harmony max": "Effort: high",
	}
	eachKnownTemplate(t, func(t *testing.T, name string, tmpl *Template) {
		for _, level := range effortLevels {
			prompt, err := promptOf(tmpl, sdk.Chat{Messages: turns("u"), Effort: level}, NewControlTokens(referenceVocab))
			require.NoError(t, err, level)
			require.Contains(t, flat(prompt), want[name+" "+level], level)
		}
	})
}
