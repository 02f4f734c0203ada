package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// transformersScores is what testdata/scores.py recorded.
func transformersScores(t *testing.T) gjson.Result {
	return gjson.Parse(readFile(t, filepath.Join("testdata", "scores.json")))
}

// evaluate runs `tacho eval` on a text, and returns its two outputs.
func evaluate(t *testing.T, text string, args ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	cmd := tacho(t, append([]string{"eval", "--text", writeFile(t, filepath.Join(t.TempDir(), "text"), text)}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &log
	err = cmd.Run()
	return out.String(), log.String(), err
}

func TestEvalAgreesWithTransformers(t *testing.T) {
	t.Parallel()
	scores, folder := transformersScores(t), modelFolder(t)
	altered := patchedFolder(t, folder, "config.json", scores.Get("changes").Value().(map[string]any))
	withBOS := patchedFolder(t, folder, "tokenizer_config.json", object{"add_bos_token": true})
	for name, c := range map[string]struct {
		args []string
		// model and reference are keys of the scores.
		model, reference, engines string
	}{
		"exl from ggml": {[]string{altered, "--engine", "exl", "--reference", folder, "--reference-engine", "ggml"}, "altered", "real", `["exl","ggml"]`},
		"ggml from exl": {[]string{folder + ":F16", "--reference", altered}, "real", "altered", `["ggml","exl"]`},
		"with BOS":      {[]string{withBOS, "--engine", "exl"}, "with_bos", "", `["exl"]`},
	} {
		t.Run(name, func(t *testing.T) {
			args := append([]string{"--json", "--context", scores.Get("context").Raw, "--set", "options.threads=1"}, c.args...)
			if c.reference != "" {
				args = append(args, "--reference-set", "options.threads=1")
			}
			stdout, stderr, err := evaluate(t, scores.Get("text").Str, args...)
			require.NoError(t, err, stderr)
			require.True(t, gjson.Valid(stdout), stdout)
			require.Contains(t, stderr, "scoring: tokens=")
			t.Log(stdout)
			got, want := gjson.Parse(stdout), scores.Get(c.model)
			require.Equal(t, c.engines, got.Get("[engine,reference_engine]").Raw)
			require.Equal(t, want.Get("tokens").Int(), got.Get("tokens").Int())
			require.InEpsilon(t, want.Get("perplexity").Num, got.Get("perplexity").Num, 0.002)
			if c.reference == "" {
				require.False(t, got.Get("kl_divergence").Exists())
				return
			}
			require.Contains(t, stdout, folder+`:F16"`, "a plain reference is not quantized")
			require.InEpsilon(t, scores.Get(c.reference+".perplexity").Num, got.Get("reference_perplexity").Num, 0.002)
			require.InEpsilon(t, want.Get("kl_divergence").Num, got.Get("kl_divergence").Num, 0.01)
			require.InDelta(t, scores.Get("top1_agreement").Num, got.Get("top1_agreement").Num, 1.5/want.Get("tokens").Num)
		})
	}
}

func TestEvalComparesSeveralModels(t *testing.T) {
	t.Parallel()
	exl3 := exl3Folder(t)
	stdout, stderr, err := evaluate(t, "Plum jam keeps for a year.", exl3, modelFolder(t), "--reference", exl3,
		"--set", "options.threads=1", "--reference-set", "options.threads=1")
	require.NoError(t, err, stderr)
	require.Regexp(t, `^model .* KL divergence .*\n\S+ +exl .* reference *\n\S+ +exl .* 0\.000000 +100\.0%\n\S+:Q8_0 +ggml .*%\n$`, stdout)
}

func TestEvalRefusals(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	engines := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(engines, "tacho-engine-scripted")))
	text := writeFile(t, filepath.Join(engines, "text"), "Plum jam")
	for message, args := range map[string][]string{
		"/nowhere.txt: no such file":              {exl3Folder(t), "--text", "nowhere.txt"},
		"--context must be at least 2":            {exl3Folder(t), "--context", "1"},
		"need a --reference":                      {exl3Folder(t), "--reference-engine", "exl"},
		"the reference: ":                         {exl3Folder(t), "--reference", "./nowhere.gguf"},
		"the scripted engine cannot score a text": {engines, "--engine", "scripted"},
	} {
		cmd := tacho(t, append([]string{"eval", "--text", text}, args...)...)
		cmd.Env = append(cmd.Env, "PATH="+engines+":"+os.Getenv("PATH"))
		require.Contains(t, exitWith(t, 1, cmd), message)
	}
}
