//go:build full

package integration

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const lmEvalTask = `task: mat
dataset_path: json
dataset_kwargs: {data_files: {test: %q}}
test_split: test
output_type: loglikelihood
doc_to_text: question
doc_to_target: answer
metric_list: [{metric: perplexity}]
`

func TestLMEvaluationHarness(t *testing.T) {
	t.Parallel()
	echo, dir := transformersScores(t).Get("echo"), t.TempDir()
	line, err := json.Marshal(echo.Get("{question,answer}").Value())
	require.NoError(t, err)
	// Two lines make a batch.
	data := writeFile(t, filepath.Join(dir, "mat.jsonl"), fmt.Sprintf("%s\n%[1]s\n", line))
	writeFile(t, filepath.Join(dir, "mat.yaml"), fmt.Sprintf(lmEvalTask, data))
	harness := exec.CommandContext(t.Context(), filepath.Join(virtualEnv(t, "lm-eval", "requirements-lm-eval.txt"), "lm_eval"),
		"--model", "local-completions", "--tasks", "mat", "--include_path", dir, "--batch_size", "2", "--output_path", dir,
		"--model_args", fmt.Sprintf("model=smol,base_url=%s,tokenizer=%s", onEXL.shared(t).url+completionsRoute, modelFolder(t)))
	harness.Dir, harness.Env = dir, []string{"HOME=" + dir, "PATH=/usr/bin:/bin", "HF_HUB_OFFLINE=1"}
	output := succeed(t, harness)

	results, err := filepath.Glob(filepath.Join(dir, "smol", "results*.json"))
	require.NoError(t, err)
	require.Len(t, results, 1, output)
	want, logprobs := 0.0, echo.Get("logprobs").Array()
	for _, logprob := range logprobs[len(logprobs)-int(echo.Get("answer_tokens").Int()):] {
		want += logprob.Num
	}
	// The harness's perplexity is that of a whole answer.
	require.InDelta(t, want, -math.Log(gjson.Get(readFile(t, results[0]), `results.mat.perplexity\,none`).Num), 0.02)
}
