//go:build full

package engine

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/exacttest"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// mtpModels has each architecture whose MTP head llama.cpp 0.7.0 computes.
var mtpModels = []string{
	"bailingmoe3-moe", "cohere2moe-moe", "deepseek2-moe", "deepseek32-moe", "deepseek4-moe", "glm-dsa-moe", "glm4moe-moe", "glm5-next-moe",
	"hy_v3-moe", "mimo2-moe", "nemotron_h_moe-dense", "qwen35-dense", "qwen35moe-moe", "qwen3next-moe", "qwen4exp-moe", "step35",
}

// layerExposingModels lists the architectures whose layers' inputs llama.cpp exposes.
var layerExposingModels = []string{
	"bailingmoe3-moe", "deepseek4-moe", "gemma4-dense", "gpt-oss-moe", "hunyuan_vl-dense", "lfm2-dense", "lfm2moe-moe", "llama-dense", "mimo2-moe",
	"minimax-01-moe", "minimax-m2-moe", "muse-glimmer-dense", "nanbeige-dense", "nemotron_h-dense", "nemotron_h_moe-dense", "qwen3-dense",
	"qwen35-dense", "qwen35moe-moe", "qwen3moe-moe", "qwen3next-moe",
}

func everyHead() (all []headCase) {
	for _, model := range mtpModels {
		all = append(all, headCase{model, testmodel.MTPInside}, headCase{model, testmodel.MTPBeside})
	}
	for _, model := range layerExposingModels {
		all = append(all, headCase{model, testmodel.EAGLE3}, headCase{model, testmodel.DFlash})
	}
	return append(all, headCase{"gemma4-dense", testmodel.MTPBeside}, headCase{"gemma4-moe", testmodel.MTPBeside})
}

func TestEveryArchitecturesHeadFollows(t *testing.T) {
	for _, c := range everyHead() {
		t.Run(c.String(), func(t *testing.T) { requireFollows(t, c.spec(t)) })
	}
}

func TestVariantsOfHeadsFollow(t *testing.T) {
	window := gguf.Metadata{"attention.sliding_window": uint32(16), "attention.sliding_window_pattern": []bool{true, false}}
	for name, c := range map[string]struct {
		headCase
		keys gguf.Metadata
	}{
		"window":     {headCase{"qwen35-dense", testmodel.DFlash}, window},
		"no window":  {headCase{"step35", testmodel.MTPInside}, gguf.Metadata{"attention.sliding_window_pattern": []bool{false, true, false, false, false}}},
		"causal":     {headCase{"qwen35-dense", testmodel.DFlash}, gguf.Metadata{"attention.causal": true}},
		"M-RoPE":     {headCase{"qwen35-dense", testmodel.DFlash}, gguf.Metadata{"rope.dimension_sections": []int32{32, 0, 0, 0}}},
		"deepseek4":  {headCase{"deepseek4-moe", testmodel.DFlash}, gguf.Metadata{"target_layers": []int32{4, 1}}},
		"mimo2":      {headCase{"mimo2-moe", testmodel.DFlash}, gguf.Metadata{"target_layers": []int32{1, 2}}},
		"nemotron_h": {headCase{"nemotron_h-dense", testmodel.DFlash}, gguf.Metadata{"target_layers": []int32{1, 3}}},
		"gpt-oss":    {headCase{"gpt-oss-moe", testmodel.EAGLE3}, gguf.Metadata{"target_layers": []int32{0, 1, 2}}},
	} {
		t.Run(name, func(t *testing.T) { requireFollows(t, c.spec(t, testmodel.Change{Keys: c.keys})) })
	}
}

func TestSchedulesAreExactWithEachKindOfHead(t *testing.T) {
	requireOwnKernels(t)
	for _, c := range kindsOfHead {
		t.Run(c.String(), func(t *testing.T) {
			spec, warnings := c.spec(t), recordWarnings(t)
			exacttest.CheckBriefly(t, exacttest.Subject{Plugin: Plugin(), Model: spec.Source.Path, Draft: spec.Draft.Source.Path})
			require.NotContains(t, warnings.String(), "head")
		})
	}
}

// candidateLine matches llama-server's log of the three likeliest tokens at each draft position, with their shares
// among the ten likeliest.
var candidateLine = regexp.MustCompile(`draft candidate +\d+, pos +\d+: +(\d+) \( *([\d.]+)\)`)

type candidate struct {
	id    int32
	share float64
}

// peerDraft has llama-server answer a prompt, and returns its first token and the candidates of the draft that follows.
func peerDraft(t *testing.T, prompt []int32, depth int, flags ...string) (first int32, candidates []candidate) {
	cache, err := libstest.CacheDir()
	require.NoError(t, err)
	dir, err := os.MkdirTemp("", "peer") // A socket's path must be short.
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "peer.sock")
	flags = append(flags, "--host", socket, "--fit", "off", "--no-warmup", "--verbose", "--threads", "1", "-np", "1", "-c", "512",
		"--spec-draft-n-max", strconv.Itoa(depth), "--spec-draft-p-min", "0", "--chat-template", "chatml", "--ctx-checkpoints", "0")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	peer := exec.CommandContext(ctx, filepath.Join(cache, "peer", "bin", "llama-server"), flags...)
	output, err := peer.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, peer.Start())
	defer func() { _, _ = peer.Process.Kill(), peer.Wait() }()
	logged := make(chan candidate, 3*depth)
	go func() {
		defer close(logged)
		for lines, n := bufio.NewScanner(output), 0; lines.Scan(); {
			if match := candidateLine.FindStringSubmatch(lines.Text()); match != nil && n < cap(logged) {
				id, _ := strconv.ParseInt(match[1], 10, 32)
				share, _ := strconv.ParseFloat(match[2], 64)
				n++
				logged <- candidate{int32(id), share}
			}
		}
	}()

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	ids, _ := json.Marshal(prompt)
	// Only letters may be sampled, as other bytes might not be UTF-8. Draft tokens are not restricted.
	body := fmt.Sprintf(`{"prompt": %s, "n_predict": %d, "temperature": 0, "return_tokens": true, "grammar": "root ::= [a-z]{20}"}`, ids, depth+3)
	var reply struct{ Tokens []int32 }
	require.Eventually(t, func() bool {
		response, err := client.Post("http://peer/completion", "application/json", strings.NewReader(body)) //nolint:noctx // The peer is killed with ctx.
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return json.NewDecoder(response.Body).Decode(&reply) == nil && len(reply.Tokens) > 0
	}, 20*time.Second, 100*time.Millisecond)
	for c := range logged {
		if candidates = append(candidates, c); len(candidates) == cap(logged) {
			break
		}
	}
	require.Len(t, candidates, cap(logged))
	return reply.Tokens[0], candidates
}

// A random head's drafts are never accepted, but only a head that is wired the same way gives the same probabilities.
func TestEveryArchitecturesHeadDraftsAsLlamaServers(t *testing.T) {
	for _, c := range everyHead() {
		t.Run(c.String(), func(t *testing.T) {
			model, head := testmodel.WithHead(t, c.model, c.kind)
			h := loadWithHead(t, c.specOf(model, head))
			flags, depth := []string{"-m", model, "--spec-type", "draft-" + strings.Replace(c.kind, testmodel.MTPInside, "mtp", 1)}, 3
			if head != model {
				flags = append(flags, "-md", head)
			}
			if c.kind == testmodel.DFlash {
				depth = h.Depth()
			}
			prompt := tokens(1, 12) // In a short prompt, a wrong position changes the logits visibly.
			first, theirs := peerDraft(t, prompt, depth, flags...)
			_, err := h.Step([]sched.Span{{Tokens: prompt, Rows: 1}})
			require.NoError(t, err)
			for run := []int32{first}; len(theirs) > 0; run, theirs = append(run, theirs[0].id), theirs[3:] {
				rows, err := h.Predict([]draft.HeadSpan{{Tokens: run}})
				require.NoError(t, err)
				total := 0.0
				for _, top := range sample.Top(nil, rows[0].Logits, 10) {
					total += math.Exp(float64(rows[0].Logits[top.ID]))
				}
				for _, c := range theirs[:3] {
					require.InEpsilon(t, c.share, math.Exp(float64(rows[0].Logits[c.id]))/total, 0.03, "draft token %d", len(run))
				}
			}
		})
	}
}

func TestEveryArchitecturesHeadIsInThePlan(t *testing.T) {
	for _, model := range mtpModels {
		t.Run(model, func(t *testing.T) { requireHeadPlanned(t, headCase{model, testmodel.MTPBeside}) })
	}
}

// requireDraftsAsOnCPU loads the model on the CPU and on the devices, and compares the head's logits.
func requireDraftsAsOnCPU(t *testing.T, spec sdk.ModelSpec, devices []string, options sdk.Values) {
	var logits [2][]float32
	for i := range logits {
		h := loadWithHead(t, spec)
		stepLogits(t, h, sched.Span{Tokens: tokens(1, 40), Rows: 1})
		require.Equal(t, i, min(len(h.gpus), 1))
		logits[i], spec.Devices, spec.Options = draftLogits(t, h, 0), devices, options
	}
	// EAGLE-3's short vocabulary has every third token.
	for id := 0; id < testmodel.VocabSize; id += 3 {
		require.InDelta(t, logits[0][id], logits[1][id], 0.05)
	}
}

// A head in its own file goes where there is most room, and reads the model's tensors on the other device.
func TestAHeadDraftsAcrossGPUs(t *testing.T) {
	for _, c := range kindsOfHead {
		for name, options := range map[string]sdk.Values{"split": {"tensor_split": "1,1"}, "apart": nil, "partial": {"gpu_layers": 2}} {
			t.Run(c.String()+"_"+name, func(t *testing.T) {
				testmodel.GPUs(t, plenty, 2*plenty)
				requireDraftsAsOnCPU(t, c.spec(t), bothGPUs, options)
			})
		}
	}
}
