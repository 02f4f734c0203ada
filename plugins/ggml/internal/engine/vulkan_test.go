package engine

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/utils"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

var vulkanDevice = []string{"vulkan:0"}

// transcript is all that libllama and libmtmd log, which tells where they really put things.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

// onVulkan adds the Vulkan device, and starts recording the libraries' log.
func onVulkan(t *testing.T) *transcript {
	testmodel.Vulkan(t)
	return recordLog(t)
}

// recordLog keeps what the libraries log until the test ends.
func recordLog(t *testing.T) *transcript {
	log, original := &transcript{}, logCallback
	tee := purego.NewCallback(func(level uintptr, text *byte, data uintptr) uintptr {
		log.mu.Lock()
		log.text.WriteString(utils.BytePtrToString(text))
		log.mu.Unlock()
		var forward func(uintptr, *byte, uintptr)
		purego.RegisterFunc(&forward, original())
		forward(level, text, data)
		return 0
	})
	logCallback = func() uintptr { return tee }
	llama.LogSet(tee)
	t.Cleanup(func() { logCallback = original; llama.LogSet(original()) })
	return log
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// held returns the bytes of the device's last buffer of a kind, such as "model" or "KV", to the nearest 10 KB.
func (l *transcript) held(kind string) float64 {
	found := regexp.MustCompile(`Vulkan0 +`+kind+` buffer size = +([\d.]+) MiB`).FindAllStringSubmatch(l.String(), -1)
	if found == nil {
		return 0
	}
	mib, _ := strconv.ParseFloat(found[len(found)-1][1], 64)
	return mib * mb
}

func vulkanSpec(path string, options sdk.Values) sdk.ModelSpec {
	return sdk.ModelSpec{Source: sdk.Source{Path: path}, Devices: vulkanDevice, Context: 100, KVTokens: 100, Options: options}
}

// The bytes of the tiny Llama's parts. A GPU's cache has at least 512 cells.
const (
	attentionBytes   = 4 * 64 * 64 * 4
	feedForwardBytes = 3 * 128 * 64 * 4
	routerBytes      = 16 * 64 * 4
	outputBytes      = testmodel.VocabSize * 64 * 4
	cacheBytes       = 2 * 512 * 64 * 2
	loggedTo         = 0.01 * mb
)

func TestVulkanGivesTheCPUsLogits(t *testing.T) {
	// With a choice among experts, rounding could send a token to another.
	dense, experts := testmodel.Llama(t), testmodel.Experts(t, 16, 16)
	for name, c := range map[string]struct {
		file           string
		options        sdk.Values
		weights, cache int
		rest           string
	}{
		"whole":              {dense, nil, 2*(attentionBytes+feedForwardBytes) + outputBytes, 2 * cacheBytes, ""},
		"partial":            {dense, sdk.Values{"gpu_layers": 2}, attentionBytes + feedForwardBytes + outputBytes, cacheBytes, ", with 1 of 3 layers on the CPU"},
		"experts":            {experts, nil, 2*(attentionBytes+routerBytes+16*feedForwardBytes) + outputBytes, 2 * cacheBytes, ""},
		"experts on the CPU": {experts, sdk.Values{"cpu_experts": 9}, 2*(attentionBytes+routerBytes) + outputBytes, 2 * cacheBytes, ", with the experts of 2 layers on the CPU"},
		"overridden to the CPU": {
			dense, sdk.Values{"tensor_overrides": []string{`blk\.1{1,2}\.ffn_up=CPU,blk.1.ffn_(down|gate)=cpu`}},
			2*attentionBytes + feedForwardBytes + outputBytes, 2 * cacheBytes, ", with 1 MB of tensors overridden to the CPU",
		},
		"overridden to the GPU": {
			dense, sdk.Values{"gpu_layers": 2, "tensor_overrides": []string{`blk\.0\.ffn_(up|down|gate)=Vulkan0`}},
			attentionBytes + 2*feedForwardBytes + outputBytes, cacheBytes, ", with 1 of 3 layers on the CPU",
		},
	} {
		t.Run(name, func(t *testing.T) {
			log := onVulkan(t)
			m := newChecker(t, vulkanSpec(c.file, c.options))
			require.Regexp(t, `^Vulkan0 \(llvmpipe .*\)`+c.rest+`$`, m.backend.Info().Device)
			require.InDelta(t, c.weights, log.held("model"), loggedTo)
			require.InDelta(t, c.cache, log.held("KV"), loggedTo)
			require.InDelta(t, log.held("model")+log.held("KV")+log.held("compute"), m.backend.Info().VRAM.Or(-1), loggedTo)
			require.NotContains(t, log.String(), "Flash Attention not supported")
			m.ask(tokens(1, 40), 3)
		})
	}
}

// The two kernels sum in different orders, and the GPU's part is the same in both, so the bits show which kernel ran.
func TestOurKernelsComputeTheExpertsBesideAGPU(t *testing.T) {
	onVulkan(t)
	if !graphhook.Supported() {
		t.Skip("Tacho's kernels do not run on this machine")
	}
	path := testmodel.Experts(t, 16, 16)
	logprobs := func(options sdk.Values) (all []sdk.Candidate) {
		m := newChecker(t, vulkanSpec(path, options))
		// From 32 tokens on, the GPU takes the experts' work too.
		m.ask(tokens(1, 40), 2)
		_, err := m.backend.Generate(t.Context(), &sdk.Request{
			Prompt: sdk.Prompt{{Tokens: tokens(2, 5)}}, MaxTokens: sdk.Some(1), Logprobs: sdk.Some(testmodel.VocabSize),
		}, func(e sdk.Event) error {
			if d, ok := e.(sdk.Delta); ok && len(d.Tokens) > 0 {
				all = d.Tokens[0].Top
			}
			return nil
		})
		require.NoError(t, err)
		return all
	}
	ours := logprobs(sdk.Values{"cpu_experts": 9})
	require.Equal(t, ours, logprobs(sdk.Values{"cpu_experts": 9}))
	require.NotEqual(t, ours, logprobs(sdk.Values{"cpu_experts": 9, "stock_kernels": true}))
}

func TestVulkanCachesExperts(t *testing.T) {
	log := onVulkan(t)
	m := newChecker(t, vulkanSpec(testmodel.Experts(t, 16, 16), sdk.Values{"cpu_experts": 9, "expert_cache_mb": 3}))
	m.ask(tokens(1, 40), 3)
	require.Regexp(t, `Vulkan0 MoE cache size = +3.00 MiB`, log.String())
	require.InDelta(t, log.held("model")+log.held("KV")+log.held("compute")+3*mb, m.backend.Info().VRAM.Or(0), loggedTo)
}

func TestVulkanRestoresCaches(t *testing.T) {
	for tier, cache := range map[sdk.Tier]sdk.Cache{
		sdk.TierRAM:  {RAM: sdk.Some[int64](1 << 30)},
		sdk.TierDisk: {RAM: sdk.Some[int64](0), Disk: 1 << 30, Dir: t.TempDir()},
	} {
		t.Run("", func(t *testing.T) {
			log, spec := onVulkan(t), vulkanSpec(testmodel.Llama(t), nil)
			spec.Cache = cache
			m := newChecker(t, spec)
			require.InDelta(t, 2*cacheBytes, log.held("KV"), loggedTo)
			turn, _ := m.ask(tokens(1, 50), 4)
			m.ask(tokens(7, 60), 1) // This evicts the first prompt from the KV cache.
			_, usage := m.ask(slices.Concat(turn, tokens(2, 39)), 4)
			require.Equal(t, sdk.Some(53), usage.Cached)
			require.Equal(t, tier, usage.Tier)
		})
	}
}

func TestVulkanReadsImages(t *testing.T) {
	log := onVulkan(t)
	model, projector := testmodel.Llama(t), filepath.Join(t.TempDir(), "mmproj.gguf")
	var file bytes.Buffer
	require.NoError(t, testmodel.WriteProjector(&file, 64))
	require.NoError(t, os.WriteFile(projector, file.Bytes(), 0o600))
	spec := visionSpec(model, projector)
	spec.Devices = vulkanDevice
	b, err := openSpec(t, spec)
	require.NoError(t, err)
	require.Contains(t, log.String(), "CLIP using Vulkan0 backend")
	require.Positive(t, log.held("KV"))
	prompt := sdk.Prompt{{Text: "see"}, {Image: testmodel.Noise(t, 1, 64, 40)}, {Text: "it"}}
	requireAsLibmtmd(t, testmodel.Load(t, model), projector, prompt, generate(t, b, 2, prompt))
}

func TestVulkanEmbeds(t *testing.T) {
	log, spec := onVulkan(t), vulkanSpec(testmodel.Qwen3Embedding(t, llama.PoolingTypeLast), nil)
	b, err := openSpec(t, spec)
	require.NoError(t, err)
	require.Greater(t, log.held("model"), float64(2*attentionBytes))
	text := strings.Repeat("tea", 13)
	got, err := b.(sdk.Embedder).Embed(t.Context(), &sdk.EmbedRequest{Inputs: []sdk.Part{{Text: text}}})
	require.NoError(t, err)
	require.InDeltaSlice(t, pooledAlone(t, testmodel.Load(t, spec.Source.Path), text), got.Vectors[0], 0.002)
}
