package chat

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestAModelfilesTemplate(t *testing.T) {
	own, err := Compile(`{% for m in messages %}<|im_start|>{{ m.role }}{{ '\n' + m.content }}<|im_end|>{{ '\n' }}{% endfor %}<|im_start|>assistant`)
	require.NoError(t, err)
	roles := []string{roleSystem, roleUser, roleAssistant, roleUser}
	system, first, reply, second := probeWord(0), probeWord(1), probeWord(2), probeWord(3)
	restated, _ := own.probe(roles...)
	const odd = "é 'a' \\n {% b %} }} {# c\r\nWHOLE "
	for source, want := range map[string]string{
		"{{ if .System }}{{ .System }}\n{{ end }}Q: {{ .Prompt }}\nA: {{ .Response }}</s>": system + "\nQ: " + first + "\nA: " + reply + "</s>Q: " + second + "\nA: ",
		odd + "{{- .Prompt }}:": odd[:len(odd)-1] + first + ":" + reply + odd[:len(odd)-1] + second + ":",
		"{{ .Prompt }}":         restated,
		"<s>{{ if .System }}<|im_start|>system\n{{ .System }}<|im_end|>\n{{ end }}<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n": restated,
	} {
		template, err := FromModelfile(source, own, sdk.Vocab{BOS: "<s>"})
		require.NoError(t, err, source)
		got, _ := template.probe(roles...)
		require.Equal(t, want, got, source)
	}
	for _, source := range []string{"{{ range .Messages }}{{ .Content }}{{ end }}", "{{ .Prompt }}{{ .Response }}{{ .Tools }}", "{{ if"} {
		_, err := FromModelfile(source, own, sdk.Vocab{})
		require.ErrorIs(t, err, ErrNotPlain, source)
	}
}
