package graphhook

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
)

// Each case makes one of ggml's functions behave as it might in another version.
func TestAnotherGGMLIsNoticed(t *testing.T) {
	requireHook(t)
	stock, ours := ggml, maps.Clone(kernels)
	for _, c := range []struct {
		cause  string
		change func()
	}{
		{"ggml_tensor is laid out", func() {
			ggml.view = func(context uintptr, of *tensor, size, offset int) *tensor {
				part := stock.view(context, of, size, offset)
				part.viewOf = nil
				return part
			}
		}},
		{"ggml_tensor is laid out", func() { ggml.tensorOverhead = func() uintptr { return 200 } }},
		{"sources or parameters", func() {
			ggml.attention = func(context uintptr, q, k, v, mask *tensor, scale, bias, softCap float32) *tensor {
				return stock.attention(context, q, k, v, mask, scale, softCap, bias)
			}
		}},
		{"sources or parameters", func() { ggml.addSinks = func(node, sink *tensor) { node.sources[cellLists] = sink } }},
		{"a write to the cache", func() {
			ggml.write = func(context uintptr, cache, rows, cells *tensor) *tensor {
				node := stock.write(context, cache, rows, cells)
				node.sources[0], node.sources[1] = cells, rows
				return node
			}
		}},
		{"a custom operation", func() {
			ggml.custom = func(context uintptr, kind llama.GGMLType, a, b, c, d int, sources uintptr, n int32, f uintptr, threads int32, word uintptr) *tensor {
				return stock.custom(context, kind, a, b, c, d, sources, n, word, threads, f)
			}
		}},
		{"has a form", func() { ggml.isHost = func(uintptr) bool { return false } }},
		{"attention gives another result", func() {
			ggml.compute = func(_, _ uintptr) int32 { return -1 }
		}},
		{"IQ4_NL gives another result", func() { kernels[llama.GGMLTypeQ4_0] = kernels[llama.GGMLTypeIQ4_NL] }},
		{"with experts are laid out", func() {
			ggml.experts = func(context uintptr, weights, in, ids *tensor) *tensor {
				node := stock.experts(context, weights, in, ids)
				node.sources[productInputs], node.sources[chosenExperts] = ids, in
				return node
			}
		}},
	} {
		c.change()
		err := probe()
		ggml, kernels = stock, maps.Clone(ours)
		require.ErrorContains(t, err, c.cause)
	}
	require.NoError(t, probe())
}

func TestNodesWithUnknownPartsAreLeftAlone(t *testing.T) {
	requireHook(t)
	w := newWorkspace()
	defer w.free()
	matrix := func(kind llama.GGMLType) *tensor {
		return input(w, kind, [4]int{32, 32, 1, 1}, func(int) byte { return 0 })
	}
	in, cache := matrix(llama.GGMLTypeF32), matrix(llama.GGMLTypeF16)
	for node, claim := range map[*tensor]func(*tensor) bool{
		ggml.attention(w.context, in, cache, cache, cache, 1, 0, 0): w.hook.claimAttention,
		ggml.product(w.context, matrix(llama.GGMLTypeQ8_0), in):     w.hook.claimProduct,
	} {
		claimed := func(change func(*tensor)) bool {
			changed := *node
			change(&changed)
			return claim(&changed)
		}
		require.True(t, claimed(func(*tensor) {}))
		require.False(t, claimed(func(n *tensor) { n.sources[5] = in }))
		require.False(t, claimed(func(n *tensor) { n.sources[6] = in }))
		require.False(t, claimed(func(n *tensor) { n.params[5] = 1 }))
	}
}

func TestClaimsAreThoseOfOneContext(t *testing.T) {
	requireHook(t)
	step := func(path string, change func(*llama.ContextParams)) *Hook {
		params := abi.ContextDefaultParams()
		params.NThreads, params.NThreadsBatch, params.KVUnified = 1, 1, 1
		claims := Install(&params)
		change(&params)
		context, err := abi.InitFromModel(testmodel.Load(t, path), params)
		require.NoError(t, err)
		defer func() { require.NoError(t, llama.Free(context)) }()
		require.False(t, claims.AllAttention(), "before a step")
		status, _ := llama.Decode(context, llama.BatchGetOne([]llama.Token{3}))
		require.Zero(t, status)
		return claims
	}
	plain, same := testmodel.Llama(t), func(*llama.ContextParams) {}
	taken := step(plain, same)
	for name, claims := range map[string]*Hook{
		"no hook":            step(plain, func(p *llama.ContextParams) { p.CbEval = 0 }),
		"no flash attention": step(plain, func(p *llama.ContextParams) { p.FlashAttentionType = llama.FlashAttentionTypeDisabled }),
		"a cache of 4 bits":  step(plain, func(p *llama.ContextParams) { p.TypeK = llama.GGMLTypeQ4_0 }),
		"ALiBi":              step(testmodel.Architecture(t, "bloom-dense"), same),
		"no attention":       step(testmodel.Mamba(t), same),
	} {
		require.False(t, claims.AllAttention(), name)
	}
	require.True(t, taken.AllAttention())
	for _, name := range []string{"gpt-oss-moe", "gemma2-dense"} { // Sinks and a cap.
		require.True(t, step(testmodel.Architecture(t, name), same).AllAttention(), name)
	}
	require.True(t, step(plain, func(p *llama.ContextParams) { p.TypeK = llama.GGMLTypeQ8_0 }).AllAttention())
	taken.declined.Store(true)
	require.False(t, taken.AllAttention(), "one layer of several")
}

func TestAttentionOnAGPUIsNotOurs(t *testing.T) {
	requireHook(t)
	h := newHook(1)
	defer h.Close()
	h.taken.Store(true)
	claim(&tensor{op: opProduct}, h)
	require.True(t, h.AllAttention())
	claim(&tensor{op: opAttention}, h)
	require.False(t, h.AllAttention())
}

func TestExpertsThatDoNotExistAreLeftOut(t *testing.T) {
	requireHook(t)
	w := newWorkspace()
	defer w.free()
	one, chosen := func(int) float32 { return 1 }, []int32{1, -1, 2, math.MaxInt32}
	node := ggml.experts(w.context, input(w, llama.GGMLTypeF32, [4]int{32, 16, 2, 1}, one), input(w, llama.GGMLTypeF32, [4]int{32, 1, 1, 1}, one),
		input(w, llama.GGMLTypeI32, [4]int{len(chosen), 1, 1, 1}, func(i int) int32 { return chosen[i] }))
	w.allocate(node, ggml.bufferType(w.device))
	require.True(t, w.hook.claimProduct(node))
	require.Equal(t, append(slices.Repeat([]float32{32}, 16), make([]float32, 3*16)...), w.run(node))
}

func BenchmarkProbe(b *testing.B) {
	require.NoError(b, Incompatibility())
	for b.Loop() {
		require.NoError(b, probe())
	}
}
