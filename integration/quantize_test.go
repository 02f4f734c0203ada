package integration

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// tinyModel is plain random weights behind the test model's tokenizer.
func tinyModel(t *testing.T) string {
	folder := filepath.Join(t.TempDir(), "tiny")
	randomModel(t, folder, object{
		"num_hidden_layers": 3, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 1,
	}, "-plain", "BF16")
	return folder
}

func TestQuantizeSurvivesAKillAndServes(t *testing.T) {
	t.Parallel()
	source, out := tinyModel(t), filepath.Join(t.TempDir(), "my quant")
	args := []string{"quantize", source, "--bits", "5.5", "--head-bits", "16", "--out", out, "--calibration", "/dev/stdin"}

	// The text comes through a pipe, and the kill straight from the log, so that it is not late.
	text := readFile(t, inRepository("plugins", "exl", "internal", "quantize", "calibration", "prose.txt"))
	quantize := func() *exec.Cmd {
		cmd := tacho(t, args...)
		cmd.Stdin = strings.NewReader(text)
		return cmd
	}
	killed := quantize()
	lines, err := killed.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, killed.Start())
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		if strings.Contains(scanner.Text(), "matrix=model.layers.1") {
			require.NoError(t, killed.Process.Kill())
			break
		}
	}
	require.EqualError(t, killed.Wait(), "signal: killed")
	require.NoFileExists(t, filepath.Join(out, "config.json"))

	log := succeed(t, quantize())
	require.Contains(t, log, "already quantized: part=layer-0")
	require.Regexp(t, `matrix=model.layers.2.self_attn.q_proj bits=6 error=0.000\d+ done="\d+%" left=\d`, log)
	require.Contains(t, failure(t, args...), "the output folder is in use")

	s := onEXL3.serveSource(t, out, "context=256")
	require.Equal(t, 3, s.ok(t, chatRoute, object{"messages": user("Hello"), "max_tokens": 3, "ignore_eos": true}).count(t, "usage.completion_tokens"))
	stdout, stderr, err := evaluate(t, filler(5), out, "--reference", source, "--json")
	require.NoError(t, err, stderr)
	divergence := gjson.Get(stdout, "kl_divergence").Num
	require.True(t, divergence > 0 && divergence < 0.02, stdout)
}

func TestQuantizeRefusals(t *testing.T) {
	t.Parallel()
	out := filepath.Join(t.TempDir(), "out")
	for message, args := range map[string][]string{
		`required flag(s) "bits" not set`: {modelFolder(t)},
		"--bits is 9, and must be from 1": {modelFolder(t), "--bits", "9"},
		"already quantized (EXL3)":        {exl3Folder(t), "--bits", "3"},
		"already quantized (GGUF)":        {ggufFile(t), "--bits", "3"},
		"Q4_0 is a GGUF type":             {modelFolder(t) + ":Q4_0", "--bits", "3"},
		"too little calibration text":     {modelFolder(t), "--bits", "3", "--calibration", writeFile(t, filepath.Join(t.TempDir(), "t"), filler(20))},
	} {
		require.Contains(t, failure(t, append([]string{"quantize", "--out", out}, args...)...), message)
		require.NoDirExists(t, out)
	}
}
