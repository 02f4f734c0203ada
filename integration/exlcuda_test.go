package integration

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// exlOnRealGPU makes these tests use the machine's own driver instead of the emulator.
var exlOnRealGPU = os.Getenv("TACHO_TEST_GPU") != ""

// exlGPU serves a tiny EXL3 model on cuda:0.
type exlGPU struct {
	model, faults string
	environment   []string
}

func newEXLGPU(t *testing.T) exlGPU {
	g := exlGPU{model: filepath.Join(t.TempDir(), "tiny"), faults: filepath.Join(t.TempDir(), "faults")}
	if !exlOnRealGPU {
		if _, err := exec.LookPath("g++"); err != nil || runtime.GOOS != "linux" {
			t.Skip("the CUDA emulator needs Linux and g++")
		}
		folder := succeed(t, exec.Command(inRepository("plugins/exl/internal/cuda/emulator/build.sh")))
		g.environment = []string{"LD_LIBRARY_PATH=" + strings.TrimSpace(folder), "EMULATED_GPU_FAULTS=" + g.faults}
	}
	randomModel(t, g.model, object{
		"num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1,
	})
	return g
}

func (g exlGPU) start(t *testing.T, settings ...string) *server {
	cmd := tacho(t, onEXL3.args(g.model, append([]string{"devices=cuda:0", "context=256"}, settings...)...)...)
	cmd.Env = append(cmd.Env, g.environment...)
	return spawn(t, cmd).stopWithTest(t).listening(t)
}

// fault makes the emulator inject the named faults from now on.
func (g exlGPU) fault(t *testing.T, words string) {
	if exlOnRealGPU {
		t.Skip("this test needs the emulator")
	}
	writeFile(t, g.faults, words)
}

func TestEXLOnCUDA(t *testing.T) {
	t.Parallel()
	g := newEXLGPU(t)
	const precise = "options.kernels=go"
	body := object{"prompt": filler(6), "max_tokens": 4, "temperature": 0, "ignore_eos": true, "logprobs": 3}

	t.Run("it answers as the CPU does, also with a draft model", func(t *testing.T) {
		want := onEXL3.serveSource(t, g.model, "context=256", precise).ok(t, completionsRoute, body)
		require.Greater(t, want.count(t, "usage.prompt_tokens"), 64, "the prompt must be long enough for the GEMM")
		s := g.start(t, "draft.ngram=false", "draft.source="+g.model).healthy(t)
		s.await(t, `ready: .*device="cuda:0 \(.*vram_mb=[1-9]`)
		got := s.ok(t, completionsRoute, body)
		require.Positive(t, requireSameGreedy(t, want, got))
		const first = "choices.0.logprobs.content.0.logprob"
		require.InDelta(t, want.last(first).Num, got.last(first).Num, 0.05)
		require.Positive(t, got.count(t, "timings.draft_n_accepted"))

		// This needs whole rows, and continues from the cached prompt.
		steered := s.ok(t, completionsRoute, body.with(object{"max_tokens": 1, "logit_bias": object{"1000": 100}}))
		require.Equal(t, 1000, steered.count(t, "choices.0.logprobs.content.0.id"))
		require.Positive(t, steered.count(t, "timings.cache_n"))

		held, free := s.metric(t, `tacho_model_vram_bytes{model="smol"}`), s.metric(t, `tacho_vram_free_bytes{model="smol"}`)
		require.Positive(t, min(held, free))
		require.LessOrEqual(t, held+free, s.metric(t, `tacho_vram_total_bytes{model="smol"}`))
	})

	t.Run("a lost device fails the request, and the engine is started again", func(t *testing.T) {
		g.fault(t, "")
		s, short := g.start(t).healthy(t), object{"prompt": "Plum", "max_tokens": 1}
		engines := s.engines(t)
		g.fault(t, "lost 1")
		failed := s.post(t, completionsRoute, short)
		g.fault(t, "")
		require.Equal(t, http.StatusServiceUnavailable, failed.status)
		require.Contains(t, failed.last("error.message").Str, "cuda:0 (Emulated GPU): the device was lost")
		awaitGone(t, engines)
		s.until(t, "it serves again", func() bool { return s.post(t, completionsRoute, short).status == http.StatusOK })
		require.Equal(t, 1.0, s.metric(t, `tacho_engine_restarts_total{model="smol"}`))
	})

	t.Run("a hybrid with experts spreads over two cards and the CPU", func(t *testing.T) {
		hybrid := g
		hybrid.model = filepath.Join(t.TempDir(), "hybrid")
		randomModel(t, hybrid.model, object{
			"architectures": []string{"Qwen3_5MoeForCausalLM"}, "model_type": "qwen3_5_moe_text", "num_hidden_layers": 2, "full_attention_interval": 2,
			"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64,
			"linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 32, "linear_value_head_dim": 32,
			"num_experts": 200, "num_experts_per_tok": 1, "moe_intermediate_size": 128, "shared_expert_intermediate_size": 128,
		})
		want := onEXL3.serveSource(t, hybrid.model, "context=256", precise).ok(t, completionsRoute, body)
		g.fault(t, "devices 2 memory0 306000000 memory1 319000000")
		s := hybrid.start(t, "devices=cuda:0,cuda:1", precise).healthy(t)
		require.Equal(t, "cuda:0 (Emulated GPU) for layers 0 to 0, cuda:1 (Emulated GPU) for layers 1 to 1, CPU for the experts of 1 of 2 layers",
			s.await(t, `ready: .*device="([^"]*)"`))
		got := s.ok(t, completionsRoute, body)
		require.Positive(t, requireSameGreedy(t, want, got))
		again := s.ok(t, completionsRoute, body)
		require.Positive(t, again.count(t, "timings.cache_n"))
		require.Positive(t, requireSameGreedy(t, got, again))
	})

	for _, c := range []struct{ fault, keys, message string }{
		{"version 11040", "", "the NVIDIA driver is too old"},
		{"capability 70", "", "the card is too old"},
		{"devices 0", "", "no CUDA-capable device"},
		{"memory 2000000", "", "out of memory: the weights need"},
		{"miscalculates 1", "", "disagrees with the CPU"},
		{"", "kv_tokens = 16000000", "out of memory: a KV cache of 16000000 tokens needs"},
		{"", `devices = ["cuda:7"]`, "cuda:7: there is no such device"},
	} {
		t.Run(c.message, func(t *testing.T) {
			g.fault(t, c.fault)
			g.requireRefusal(t, c.keys, c.message)
		})
	}
	t.Run("no driver", func(t *testing.T) {
		if _, err := exec.LookPath("nvidia-smi"); err == nil {
			t.Skip("this machine has a driver")
		}
		exlGPU{model: g.model}.requireRefusal(t, "", "cuda:0: no NVIDIA driver is installed")
	})
}

// requireRefusal loads the model on first use, so that the server must outlive the failure.
func (g exlGPU) requireRefusal(t *testing.T, keys, message string) {
	if !strings.Contains(keys, "devices") {
		keys += "\ndevices = [\"cuda:0\"]"
	}
	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), "model \"m\" {"+onEXL.keys(g.model)+keys+"\n}\n")
	cmd := tacho(t, "serve", "--config", config)
	cmd.Env = append(cmd.Env, g.environment...)
	s := spawn(t, cmd).stopWithTest(t).listening(t)
	refused := s.post(t, completionsRoute, object{"prompt": "Plum", "max_tokens": 1})
	require.Contains(t, refused.last("error.message").Str, message)
	require.Equal(t, http.StatusOK, s.get(t, "/v1/models").status)
}
