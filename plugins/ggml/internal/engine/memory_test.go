package engine

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// kindsOfMemory has a model for each way in which libllama keeps a sequence.
var kindsOfMemory = []string{
	"llama-dense", "gpt-oss-moe", "gemma4-dense", "mamba2-dense", "qwen35-dense", "deepseek2-moe", "deepseek32-moe",
	"glm5-next-moe", "deepseek4-moe", "minimax-m3-moe",
}

var (
	cacheLine   = regexp.MustCompile(`(?:KV|RS|state) buffer size = +([\d.]+) MiB`)
	computeLine = regexp.MustCompile(`CPU compute buffer size = +([\d.]+) MiB`)
)

// sumOf adds up the megabytes that libllama says it has allocated.
func sumOf(line *regexp.Regexp, log string) (bytes float64) {
	for _, match := range line.FindAllStringSubmatch(log, -1) {
		mib, _ := strconv.ParseFloat(match[1], 64)
		bytes += mib * (1 << 20)
	}
	return bytes
}

// besideWeights returns the planned size of the KV cache and the compute buffer. On a GPU that holds the whole model,
// that includes the output's.
func besideWeights(t *testing.T, r offload.Request) float64 {
	plan, err := r.Fit([]int64{1 << 50})
	require.NoError(t, err)
	bytes := plan.TotalVRAM() - offload.Margin - r.Model.Output
	for _, l := range r.Model.Layers {
		bytes -= l.Weights + l.Experts
	}
	return float64(bytes)
}

// measured is in bytes. The totals add the buffer for computing.
type measured struct{ plannedCache, cache, plannedTotal, total float64 }

// measure loads a model as a server would.
func measure(t *testing.T, spec sdk.ModelSpec) measured {
	spec = openRequest(t, spec).Model
	o, err := readOptions(spec)
	require.NoError(t, err)
	p := &prepared{options: o, target: sourceOf(t, spec.Source.Path)}
	at, sizes, _, err := p.fit(spec)
	require.NoError(t, err)

	log := recordLog(t)
	m, err := loadModel(p.target, addOns{}, at, sizes, o)
	require.NoError(t, err)
	m.free()
	r, cache := p.request(sizes, false), sumOf(cacheLine, log.String())
	return measured{float64(r.CacheBytes(r.Model, sizes.KVTokens)), cache, besideWeights(t, r), cache + sumOf(computeLine, log.String())}
}

func requirePlanned(t *testing.T, path string) {
	for _, spec := range []sdk.ModelSpec{
		{Context: 8192, Parallel: 1},
		{Context: 2000, Parallel: 16, Options: sdk.Values{"micro_batch": 64}},
		{Context: 4096, KVTokens: 8192, Options: sdk.Values{"flash_attention": false}},
	} {
		spec.Source.Path = path
		m := measure(t, spec)
		// The log rounds each buffer to 10 kB.
		require.InDelta(t, m.cache, m.plannedCache, m.cache/50+16e3, "%+v", spec)
	}
	// In a tiny model, only a long context outweighs what the plan leaves to its margin.
	for _, parallel := range []int{1, 4} {
		m := measure(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Context: 32768, Parallel: parallel, Options: sdk.Values{"micro_batch": 512}})
		t.Logf("%d together: the plan is %.2f of %.0f MB", parallel, m.plannedTotal/m.total, m.total/mb)
		allowed := m.total/10 + 8*mb
		if !strings.HasPrefix(llama.Version(), "0.7.") {
			// The buffer's terms were measured on 0.7.0. Those of 1.0.0 differ by up to three bytes for each row and cell.
			allowed += float64(3 * 512 * 32768 * parallel)
		}
		assert.InDelta(t, m.total, m.plannedTotal, allowed)
	}
}

// peerLog returns llama-server's log from loading a model.
func peerLog(t *testing.T, path string, flags ...string) string {
	cache, err := libstest.CacheDir()
	require.NoError(t, err)
	flags = append(flags, "-m", path, "--host", "peer.sock", "--fit", "off", "--no-warmup", "--verbose", "--threads", "1")
	peer := exec.CommandContext(t.Context(), filepath.Join(cache, "peer", "bin", "llama-server"), flags...)
	peer.Dir = t.TempDir()
	output, err := peer.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, peer.Start())
	defer func() { _, _ = peer.Process.Kill(), peer.Wait() }()
	var log strings.Builder
	for lines := bufio.NewScanner(output); !computeLine.MatchString(log.String()[max(log.Len()-200, 0):]) && lines.Scan(); {
		log.WriteString(lines.Text())
	}
	return log.String()
}

// requireAsLeanAsPeer compares the room for one conversation, and for llama-server's default of four that share it.
func requireAsLeanAsPeer(t *testing.T, path string) {
	for parallel, flags := range map[int][]string{1: {"-np", "1"}, 4: nil} {
		ours := measure(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Context: 8192, KVTokens: 8192, Parallel: parallel})
		log := peerLog(t, path, append(flags, "-c", "8192")...)
		cache, total := ours.cache/sumOf(cacheLine, log), ours.total/(sumOf(cacheLine, log)+sumOf(computeLine, log))
		t.Logf("%d together: %.2f times llama-server's cache, and %.2f with the buffer for computing", parallel, cache, total)
		require.LessOrEqual(t, cache, 1.25)
		// With several slots, llama-server leaves out MiniMax-M3's sparse attention, and so its buffer.
		require.True(t, total <= 1.25 || strings.Contains(log, "running DENSE attention"))
	}
}

func TestTheCacheIsAsPlanned(t *testing.T) {
	for _, name := range kindsOfMemory {
		t.Run(name, func(t *testing.T) {
			path := testmodel.Architecture(t, name)
			requirePlanned(t, path)
			requireAsLeanAsPeer(t, path)
		})
	}
}

// Without weights, libllama logs the size that each buffer would have.
func TestTheSizesOfRealModels(t *testing.T) {
	cacheSize := regexp.MustCompile(`: size = +([\d.]+) MiB`)
	for name, c := range map[string]struct {
		file func(testing.TB) string
		// peerMB is llama-server's cache for one conversation of 8,192 tokens.
		peerMB float64
	}{
		"Gemma 4 31B": {testmodel.HeaderOnlyGemma4, 1840},
		"Qwen3.5-27B": {testmodel.HeaderOnlyQwen35, 662},
	} {
		t.Run(name, func(t *testing.T) {
			p := &prepared{options: options{MicroBatch: gpuBatch}, target: sourceOf(t, c.file(t))}
			weights, err := loadMetadata(p.target.path)
			require.NoError(t, err)
			defer func() { _ = llama.ModelFree(weights) }()
			for _, s := range []native.Sizes{{Context: 8192, Parallel: 1, KVTokens: 8192}, {Context: 32768, Parallel: 4, KVTokens: 131072}} {
				log := recordLog(t)
				params, _ := p.options.decoderParams(p.target.Sizes, placement{}, s, 0, 1)
				context, err := newContext(weights, params)
				require.NoError(t, err)
				require.NoError(t, llama.Free(context))
				cache, compute, r := sumOf(cacheSize, log.String()), sumOf(computeLine, log.String()), p.request(s, false)
				require.InEpsilon(t, cache, r.CacheBytes(r.Model, s.KVTokens), 0.01)
				planned := besideWeights(t, r)
				t.Logf("%+v: cache %.0f MB, computing %.0f MB, planned for both %.0f MB", s, cache/mb, compute/mb, planned/mb)
				require.InEpsilon(t, cache+compute, planned, 0.1)
				require.GreaterOrEqual(t, planned, cache+compute)
				if s.Parallel == 1 {
					require.LessOrEqual(t, cache/mb, 1.25*c.peerMB)
				}
			}
		})
	}
}

func TestMlock(t *testing.T) {
	self, err := procfs.Self()
	if err != nil {
		t.Skip("the test reads /proc")
	}
	for _, lock := range []bool{false, true} {
		_, err := openSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: testmodel.Llama(t)}, Options: sdk.Values{"mlock": lock}})
		require.NoError(t, err)
		status, err := self.NewStatus()
		require.NoError(t, err)
		require.Equal(t, lock, status.VmLck > 100_000, "%d bytes are locked", status.VmLck)
	}
}

func TestKeysAndValuesOfDifferentTypes(t *testing.T) {
	path, sizes := testmodel.Architecture(t, "llama-dense"), map[string]float64{}
	for _, types := range [][2]string{{"f16", "f16"}, {"q8", "f16"}, {"q8", "q4"}} {
		m := measure(t, sdk.ModelSpec{
			Source: sdk.Source{Path: path}, Context: 8192, Options: sdk.Values{"kv_type": types[0], "v_type": types[1]},
		})
		require.InEpsilon(t, m.cache, m.plannedCache, 0.01)
		sizes[fmt.Sprint(types)] = m.cache
	}
	require.InEpsilon(t, (8.5+16)/32, sizes["[q8 f16]"]/sizes["[f16 f16]"], 0.01)
	require.InEpsilon(t, (8.5+4.5)/32, sizes["[q8 q4]"]/sizes["[f16 f16]"], 0.01)
}
