package engine

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/utils"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

// kindsOfMemory has a model for each way in which libllama keeps a sequence.
var kindsOfMemory = []string{
	"llama-dense", "gpt-oss-moe", "gemma4-dense", "mamba2-dense", "qwen35-dense", "deepseek2-moe", "deepseek32-moe",
	"glm5-next-moe", "deepseek4-moe", "minimax-m3-moe",
}

var cacheLine = regexp.MustCompile(`(?:KV|RS|state) buffer size = +([\d.]+) MiB`)

// cacheInLog sums what libllama says that it has allocated.
func cacheInLog(log string) (bytes float64) {
	for _, match := range cacheLine.FindAllStringSubmatch(log, -1) {
		mib, _ := strconv.ParseFloat(match[1], 64)
		bytes += mib * (1 << 20)
	}
	return bytes
}

var (
	wholeLog    strings.Builder
	logWholeLog = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(level llama.LogLevel, text *byte, data uintptr) uintptr {
			wholeLog.WriteString(utils.BytePtrToString(text))
			return libraryLog.write(level, text, data)
		})
	})
)

// measureCache loads a model as a server would, and returns the bytes of its cache by the plan and by libllama.
func measureCache(t *testing.T, spec sdk.ModelSpec) (planned, allocated float64) {
	spec = openRequest(t, spec).Model
	o, err := readOptions(spec)
	require.NoError(t, err)
	p := &prepared{options: o, target: sourceOf(t, spec.Source.Path)}
	at, sizes, _, err := p.fit(spec)
	require.NoError(t, err)

	wholeLog.Reset()
	llama.LogSet(logWholeLog())
	defer llama.LogSet(logCallback())
	m, err := loadModel(p.target, addOns{}, at, sizes, o)
	require.NoError(t, err)
	m.free()
	return float64(p.request(sizes, false).CacheBytes(p.target.Sizes, sizes.KVTokens)), cacheInLog(wholeLog.String())
}

func requirePlanned(t *testing.T, path string) {
	for _, spec := range []sdk.ModelSpec{
		{Context: 8192, Parallel: 1},
		{Context: 2000, Parallel: 16, Options: sdk.Values{"micro_batch": 64}},
		{Context: 4096, KVTokens: 8192, Options: sdk.Values{"flash_attention": false}},
	} {
		spec.Source.Path = path
		planned, allocated := measureCache(t, spec)
		// The log rounds each buffer to 10 kB.
		require.InDelta(t, allocated, planned, allocated/50+16e3, "%+v", spec)
	}
}

// peerLog is what llama-server says as it loads a model.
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
	// The buffer for computing comes after the cache.
	for lines := bufio.NewScanner(output); lines.Scan() && !strings.Contains(lines.Text(), "compute buffer size"); {
		log.WriteString(lines.Text())
	}
	return log.String()
}

// requireAsLeanAsPeer compares the room for one conversation, and for llama-server's default of four that share it.
func requireAsLeanAsPeer(t *testing.T, path string) {
	for parallel, flags := range map[int][]string{1: {"-np", "1"}, 4: nil} {
		_, ours := measureCache(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Context: 8192, KVTokens: 8192, Parallel: parallel})
		theirs := cacheInLog(peerLog(t, path, append(flags, "-c", "8192")...))
		t.Logf("%d together: %.2f times llama-server's cache", parallel, ours/theirs)
		require.LessOrEqual(t, ours, 1.25*theirs)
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

func TestKeysAndValuesOfDifferentTypes(t *testing.T) {
	path, sizes := testmodel.Architecture(t, "llama-dense"), map[string]float64{}
	for _, types := range [][2]string{{"f16", "f16"}, {"q8", "f16"}, {"q8", "q4"}} {
		planned, allocated := measureCache(t, sdk.ModelSpec{
			Source: sdk.Source{Path: path}, Context: 8192, Options: sdk.Values{"kv_type": types[0], "v_type": types[1]},
		})
		require.InEpsilon(t, allocated, planned, 0.01)
		sizes[fmt.Sprint(types)] = allocated
	}
	require.InEpsilon(t, (8.5+16)/32, sizes["[q8 f16]"]/sizes["[f16 f16]"], 0.01)
	require.InEpsilon(t, (8.5+4.5)/32, sizes["[q8 q4]"]/sizes["[f16 f16]"], 0.01)
}
