package serve

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLlamaServersFlags(t *testing.T) {
	for typed, want := range map[string]string{
		"-hf org/repo:Q8_0":                                  "org/repo:Q8_0",
		"--hf-repo org/repo:Q8_0 -hff m.gguf":                "org/repo:m.gguf",
		"--model=it's.gguf -c 4096 --port 81":                `'it'\''s.gguf' --set context=4096 --listen 127.0.0.1:81`,
		"-m m -ctk q8_0 --mlock -a 0":                        "m --set options.k_type=q8 --set options.mlock=true --name 0",
		"--jinja -m m -fa on -cb --metrics -fa -c 0":         "m",
		"-m m -ngl 99 -ngl 999 -ngl -1 -ngl auto":            "m",
		"-m m -ngl 5 -ngl all":                               "m",
		"-m m -ngl 0 -fa off":                                "m --set options.gpu_layers=0 --set options.flash_attention=false",
		"-m m -ts 3/1 -cmoe --temp 0":                        "m --set options.tensor_split=3,1 --set options.cpu_experts=999 --set defaults.temperature=0",
		"-m m --spec-type draft-mtp,ngram-mod":               "m --set draft.mtp=true --set draft.ngram=true",
		"-m m --spec-type none":                              "m --set draft.ngram=false --set draft.mtp=false",
		"-m m --spec-type ngram-simple --spec-type none":     "m --set draft.ngram=true --set draft.mtp=false",
		"-m m --spec-type draft-eagle3 --spec-draft-hf o/e":  "m --set draft.source=o/e",
		"-m m --lora a --lora b":                             `m --set options.adapters=a,b --set 'defaults.lora=[{"id":0},{"id":1}]'`,
		"-m m -s -1 -n -1 --reasoning-budget 0 --dry-base 2": "m --set defaults.thinking_budget=0 --set defaults.dry_base=2",
		"-m m -ot a=CPU -ot b=CPU":                           "m --set options.tensor_overrides=a=CPU,b=CPU",
		"-m m -ot [0-9]=CPU":                                 `m --set 'options.tensor_overrides=["[0-9]=CPU"]'`,
		"--set context=9 -m m --name=x --listen :81 -c 8":    "m --set context=8 --set context=9 --name x --listen :81",
	} {
		var said strings.Builder
		words, err := FromLlamaServer(strings.Fields("serve "+typed), &said)
		require.NoError(t, err, typed)
		require.Contains(t, said.String(), ": tacho serve "+want+"\n")
		require.Len(t, words, 1+len(strings.Fields(want)))
	}
}

func TestAFlagWithNoTranslationStartsNothing(t *testing.T) {
	for typed, want := range map[string]string{
		"--api-key secret -m m -a x":          "tacho serve m --name x\n\nThat leaves out --api-key. See",
		"-m m --api-key=secret":               "leaves out --api-key.",
		"-m m -ctv q5_1":                      "-ctv (there is no cache type q5_1 in Tacho, only f16, q8_0 and q4_0)",
		"-m m --spec-draft-n-max 3":           "--spec-draft-n-max (Tacho measures how many drafts pay",
		"-m m --draft-max 16":                 "--draft-max (Tacho measures",
		"-m m --spec-type draft-dflash":       "draft-dflash needs its file",
		"-m m --spec-type draft-dspark -md d": "Tacho has no draft-dspark",
		"-m m -c":                             "-c (it needs a value)",
		"-m m -fa other":                      "-fa (other is not on, off or auto)",
		"-m m --jinja stray":                  "leaves out stray.",
		"-m m -hf org/repo":                   "-m (-hf names the model already)",
	} {
		_, err := FromLlamaServer(strings.Fields("serve "+typed), nil)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestOurOwnWordsPass(t *testing.T) {
	for _, typed := range []string{"", "serve org/repo --lisen :80", "serve -c tacho.hcl", "serve --help", "chat --model m"} {
		words, err := FromLlamaServer(strings.Fields(typed), nil)
		require.NoError(t, err)
		require.Equal(t, strings.Fields(typed), words)
	}
}
