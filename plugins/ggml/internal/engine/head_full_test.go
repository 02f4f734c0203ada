//go:build full

package engine

import (
	"testing"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

// mtpModels has each architecture whose MTP head llama.cpp 0.7.0 computes.
var mtpModels = []string{
	"bailingmoe3-moe", "cohere2moe-moe", "deepseek2-moe", "deepseek32-moe", "deepseek4-moe", "glm-dsa-moe", "glm4moe-moe", "glm5-next-moe",
	"hy_v3-moe", "mimo2-moe", "nemotron_h_moe-dense", "qwen35-dense", "qwen35moe-moe", "qwen3next-moe", "qwen4exp-moe", "step35",
}

// tappedModels has each whose layers it shows.
var tappedModels = []string{
	"bailingmoe3-moe", "deepseek4-moe", "gemma4-dense", "gpt-oss-moe", "hunyuan_vl-dense", "lfm2-dense", "lfm2moe-moe", "llama-dense", "mimo2-moe",
	"minimax-01-moe", "minimax-m2-moe", "muse-glimmer-dense", "nanbeige-dense", "nemotron_h-dense", "nemotron_h_moe-dense", "qwen3-dense",
	"qwen35-dense", "qwen35moe-moe", "qwen3moe-moe", "qwen3next-moe", "qwen4exp-moe",
}

func everyHead() (all []headCase) {
	for _, model := range mtpModels {
		all = append(all, headCase{model, testmodel.MTPInside}, headCase{model, testmodel.MTPBeside})
	}
	for _, model := range tappedModels {
		all = append(all, headCase{model, testmodel.EAGLE3}, headCase{model, testmodel.DFlash})
	}
	return append(all, headCase{"gemma4-dense", testmodel.MTPBeside}, headCase{"gemma4-moe", testmodel.MTPBeside})
}

func TestEveryArchitecturesHeadFollows(t *testing.T) {
	for _, c := range everyHead() {
		t.Run(c.String(), func(t *testing.T) { requireFollows(t, c.spec(t)) })
	}
}
