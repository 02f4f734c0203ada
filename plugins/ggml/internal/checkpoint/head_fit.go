package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxChain bounds a chain of MTP blocks. Step 3.5 and MiMo have three.
const maxChain = 8

// These map an architecture to the first major version of llama.cpp that supports a feature for it. libllama has no
// call to ask, and aborts when an unsupported feature is used.
var (
	// computesMTP lists the architectures that have a graph for MTP blocks, and expose their final hidden states.
	computesMTP = since(
		"bailingmoe3 cohere2moe deepseek2 deepseek32 deepseek4 glm-dsa glm4moe glm5-next hy_v3 mimo2 nemotron_h_moe "+
			"qwen35 qwen35moe qwen3next qwen4exp step35",
		"deepseek41 mellum xing4_0")
	// exposesLayers lists those that expose each layer's input.
	exposesLayers = since(
		"bailingmoe3 deepseek4 gemma4 gpt-oss hunyuan_vl lfm2 lfm2moe llama mimo2 minimax-01 minimax-m2 muse-glimmer nanbeige "+
			"nemotron_h nemotron_h_moe qwen3 qwen35 qwen35moe qwen3moe qwen3next",
		"deepseek41 granite granitehybrid granitemoe minimax-m3 muse-spark qwen3vl qwen4exp")
)

var (
	// chainsMTP lists the architectures that may have more than one MTP block.
	chainsMTP = []string{"hy_v3", "mimo2", "step35"}
	// exposesOutput lists those that also expose the last layer's output, as the input of one more layer.
	exposesOutput = []string{"deepseek4", "deepseek41", "mimo2", "nemotron_h", "nemotron_h_moe"}
	// hyperConnected lists those whose final hidden states are several times the model's width.
	hyperConnected = []string{"deepseek4", "qwen4exp"}
)

func since(versions ...string) map[string]int {
	first := map[string]int{}
	for major, archs := range versions {
		for arch := range strings.FieldsSeq(archs) {
			first[arch] = major
		}
	}
	return first
}

// Layers counts a model's blocks, without those of its head.
func (h Header) Layers() int { return h.trunk.layers }

// CheckHead returns why the head in this file cannot draft for a model, which may be the same file, or nil if it can.
// version is libllama's, or "" if it is not known yet.
func (h Header) CheckHead(model Header, version string) error {
	can := func(archs map[string]int) bool {
		first, known := archs[model.Arch]
		major, err := strconv.Atoi(strings.Split(version, ".")[0])
		return known && (err != nil || major >= first)
	}
	library := strings.TrimSpace("llama.cpp " + version)
	plainLast := !slices.Contains(hyperConnected, model.Arch) && (model.trunk.lastWidth == 0 || model.trunk.lastWidth == model.Sizes.Width)
	switch head := h.Head; {
	case head.defect != nil:
		return head.defect
	case head.Kind == MTP && h.Arch != model.Arch, head.Kind == Assistant && model.Arch != "gemma4":
		return fmt.Errorf("it is for %s, and the model is %s", strings.TrimSuffix(h.Arch, "-assistant"), model.Arch)
	case head.targetWidth != model.Sizes.Width:
		return fmt.Errorf("it is for a model of width %d, and this one's is %d", head.targetWidth, model.Sizes.Width)
	case h.VocabSize != model.VocabSize:
		return fmt.Errorf("its vocabulary has %d tokens and the model's has %d", h.VocabSize, model.VocabSize)
	case head.Kind == MTP && !can(computesMTP):
		return fmt.Errorf("%s computes no MTP head for %s", library, model.Arch)
	case head.Kind == MTP && h.Arch == "glm4moe" && h.trunk.mrope && strings.HasPrefix(version, "0."):
		return fmt.Errorf("%s computes no MTP head for a GLM that reads images", library)
	case head.Chain > maxChain || head.Chain > 1 && !slices.Contains(chainsMTP, h.Arch):
		return fmt.Errorf("%s cannot chain %d MTP blocks for %s", library, head.Chain, h.Arch)
	case head.Kind.IsMTP() && !plainLast && !slices.Contains(hyperConnected, model.Arch):
		return errors.New("the model projects its last states to another width")
	case head.Kind == Assistant && h.trunk.lastCaches != model.trunk.lastCaches:
		return errors.New("its attention does not fit the caches of the model's last two layers")
	case head.Kind.IsMTP():
		return nil
	case !can(exposesLayers):
		return fmt.Errorf("%s does not show the layers of %s to a head", library, model.Arch)
	}
	last := model.Layers() - 1
	if h.Head.Kind == DFlash && slices.Contains(exposesOutput, model.Arch) ||
		h.Head.Kind == EAGLE3 && plainLast && (can(computesMTP) || model.Arch == "gpt-oss" || model.Arch == "gemma4") {
		last++
	}
	if slices.Min(h.Head.TargetLayers) < 0 || slices.Max(h.Head.TargetLayers) > last {
		return fmt.Errorf("it reads the layers %v, and the model shows 0 to %d", h.Head.TargetLayers, last)
	}
	return nil
}
