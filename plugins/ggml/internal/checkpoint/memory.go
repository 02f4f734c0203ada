package checkpoint

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
)

// windowPattern says which layers have full attention: one in every period, which is the last unless fullFirst is set.
type windowPattern struct {
	period    int
	fullFirst bool
	// window, if set, is the sliding window that libllama uses whatever the file says.
	window int
}

// windowPatterns has the patterns that libllama assumes if a file does not mark its sliding-window layers. For other
// architectures it then ignores the window.
var windowPatterns = map[string]windowPattern{
	"afmoe": {period: 4}, "cohere2": {period: 4}, "cohere2moe": {period: 4, fullFirst: true}, "exaone-moe": {period: 4},
	"exaone4": {period: 4}, "gemma2": {period: 2}, "gemma3": {period: 6}, "gemma3n": {period: 5}, "gpt-oss": {period: 2},
	"laguna": {period: 4, fullFirst: true}, "lfm2": {}, "llama4": {period: 4, window: 8192}, "mellum": {period: 4}, "muse-glimmer": {period: 4},
	"olmo2": {period: 4}, "plamo3": {period: 8}, "smallthinker": {period: 4, fullFirst: true, window: 4096},
}

// keepStates has the recurrent architectures whose last few states libllama can keep.
var keepStates = []string{
	"bailingmoe3", "deepseek4", "glm5-next", "kimi-k3", "lfm2", "lfm2moe", "nemotron_h", "nemotron_h_moe", "qwen35", "qwen35moe", "qwen4exp",
}

// memoryModel derives from a header the caches and states that libllama allocates for a sequence. Tests check it
// against libllama on every architecture.
type memoryModel struct {
	*outline
	arch string
	// parts has the names of each block's tensors.
	parts [][]string
}

func (f *outline) memoryModel(arch string, blocks int) memoryModel {
	m := memoryModel{f, arch, make([][]string, blocks)}
	for name := range f.tensorBytes {
		if block, part := blockOf(name); block < blocks {
			m.parts[block] = append(m.parts[block], part)
		}
	}
	return m
}

func (m memoryModel) key(name string) int { return m.count(m.arch + "." + name) }

// each reads a per-layer key, and uses absent for the blocks that it omits.
func (m memoryModel) each(name string, absent int) (values []int) {
	for _, value := range m.perLayer(m.arch+"."+name, len(m.parts)) {
		values = append(values, min(max(value.Or(absent), 0), math.MaxInt32))
	}
	return values
}

func (m memoryModel) isList(name string) bool { return len(m.list(m.arch+"."+name)) > 0 }

func (m memoryModel) has(block int, prefixes ...string) bool {
	return slices.ContainsFunc(m.parts[block], func(part string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(part, prefix) })
	})
}

// describe fills in each block's caches and recurrent state. It returns the number of blocks before any MTP head.
func (m memoryModel) describe(model *offload.Model) (trunk int) {
	trunk = max(len(m.parts)-m.key("nextn_predict_layers"), 0)
	owners := trunk - m.key("attention.shared_kv_layers")
	if m.arch == "gemma3n" {
		owners = 20
	}
	// libllama always gives DeepSeek V4 a KV stream for each sequence. MiniMax-M3 uses sparse attention only if it has one too.
	compressed := strings.HasPrefix(m.arch, "deepseek4")
	model.Streams = compressed || m.arch == "minimax-m3"
	model.NoFlashAttention, model.KeepsStates = m.arch == "grok", slices.Contains(keepStates, m.arch)

	heads, kvHeads := m.each("attention.head_count", 0), m.each("attention.head_count_kv", math.MaxInt32)
	recurrent, windows, indexers, ratios := m.recurrent(), m.windows(), m.indexers(), m.each("attention.compress_ratios", 0)
	if slices.Contains(indexers, true) && !compressed {
		model.Sparse = m.sparse()
	}
	hybrid := slices.Contains(recurrent, true)
	for i := range trunk {
		l := &model.Layers[i]
		if recurrent[i] {
			l.State = m.state(slices.Max(heads)) + m.embeddingState(i)
		}
		// Falcon-H1's blocks are of both kinds.
		attends := !hybrid || m.has(i, "attn_output") && (!recurrent[i] || m.arch == "falcon-h1")
		if heads[i] == 0 || i >= owners || !attends {
			continue
		}
		cache := m.attention(heads[i], min(kvHeads[i], heads[i]), windows[i])
		model.WidestV = max(model.WidestV, cache.V)
		if compressed {
			m.compress(l, cache.K, ratios[i])
			continue
		}
		if l.Caches = append(l.Caches, cache); indexers[i] {
			l.Caches = append(l.Caches, m.indexer(cache))
		}
		// A looped model has a cache for each pass.
		l.Caches = slices.Repeat(l.Caches, min(max(m.key("num_loops"), 1), maxLayers))
	}
	return trunk
}

func (m memoryModel) attention(heads, kvHeads, window int) offload.Cache {
	size := func(name string) int {
		if window > 0 && m.key(name+"_swa") > 0 {
			name += "_swa"
		}
		return product(kvHeads, cmp.Or(m.key(name), m.key("embedding_length")/heads))
	}
	cache := offload.Cache{K: size("attention.key_length"), V: size("attention.value_length"), Window: window}
	if m.key("attention.key_length_mla") > 0 {
		cache.V = 0 // Latent attention makes its values from the keys.
	}
	return cache
}

func (m memoryModel) windows() []int {
	const marks = "attention.sliding_window_pattern"
	windows, window := make([]int, len(m.parts)), m.key("attention.sliding_window")
	pattern, known := windowPatterns[m.arch]
	if m.arch == "exaone4" && len(m.parts)-m.key("nextn_predict_layers") != 64 {
		return windows
	}
	if window > 0 || m.arch == "llama4" && !m.integer(m.arch+".attention.sliding_window").IsSet() {
		window = cmp.Or(pattern.window, window)
	}
	marked, period := m.each(marks, 0), m.integer(m.arch+"."+marks).Or(pattern.period)
	for i := range windows {
		full := period > 0 && (pattern.fullFirst && i%period == 0 || !pattern.fullFirst && i%period == period-1)
		if m.isList(marks) && marked[i] > 0 || !m.isList(marks) && known && !full {
			windows[i] = window
		}
	}
	return windows
}

// indexers marks the sparse-attention blocks that select their own tokens. The others reuse an earlier block's selection.
func (m memoryModel) indexers() []bool {
	const marks = "attention.indexer.types"
	indexers, marked := make([]bool, len(m.parts)), m.each(marks, 1)
	for i := range indexers {
		indexers[i] = m.has(i, "indexer") && (!m.isList(marks) || marked[i] > 0)
	}
	return indexers
}

func (m memoryModel) indexer(of offload.Cache) offload.Cache {
	cache := offload.Cache{K: m.key("attention.indexer.key_length")}
	switch {
	case m.arch == "qwen4exp": // a key, and its pool's
		cache.K *= 2
	case m.key("attention.indexer.kpool") > 0: // a key, a gate, and its pool's key
		cache.K *= 3
	case m.arch == "minimax-m3": // libllama also sets values aside
		cache.V = m.key("attention.value_length")
	}
	cache.Window = of.Window
	return cache
}

// sparse returns the compute memory of sparse attention. Its factors were measured on libllama's graphs.
func (m memoryModel) sparse() offload.Sparse {
	keyBytes, pool := product(4, m.key("attention.indexer.key_length")), m.key("attention.indexer.kpool")
	switch {
	case m.arch == "minimax-m3":
		return offload.Sparse{Scores: product(8, m.key("attention.indexer.head_count"))}
	case m.arch == "qwen4exp":
		return offload.Sparse{Scores: 1, Pool: max(pool, 1), Pooling: keyBytes * 7 / 4}
	case pool > 0:
		return offload.Sparse{Pool: pool, Pooling: keyBytes * 9 / 2}
	}
	return offload.Sparse{Scores: 6}
}

// compress describes a block of DeepSeek V4: a window, and the rest of the sequence at a ratio, with the compressor's state.
func (m memoryModel) compress(l *offload.Layer, keys, ratio int) {
	const sparse = 4
	l.Caches = []offload.Cache{{K: keys, Window: m.key("attention.sliding_window")}}
	numbers := product(ratio, keys)
	if ratio == sparse {
		// These blocks overlap their neighbours, and have an indexer.
		keys += m.key("attention.indexer.key_length")
		numbers = product(4*ratio, keys)
	}
	if ratio > 0 {
		l.Caches, l.State = append(l.Caches, offload.Cache{K: keys, Ratio: ratio}), 2*4*int64(numbers)
	}
}

func (m memoryModel) recurrent() []bool {
	const marks = "attention.recurrent_layers"
	recurrent, marked := make([]bool, len(m.parts)), m.each(marks, 0)
	for i := range recurrent {
		recurrent[i] = m.has(i, "ssm_", "shortconv", "time_mix")
		if m.arch == "minimax-01" { // Its linear attention has the usual tensors.
			recurrent[i] = marked[i] > 0 || !m.isList(marks) && (i+1)%cmp.Or(m.key("full_attention_interval"), 8) != 0
		}
	}
	return recurrent
}

// state returns the bytes of a recurrent block's state: its convolution's past inputs, and its matrices.
func (m memoryModel) state(heads int) int64 {
	width, past := m.key("embedding_length"), max(m.key("ssm.conv_kernel")-1, 0)
	inner, size := m.key("ssm.inner_size"), m.key("ssm.state_size")
	numbers := product(past, inner+2*product(m.key("ssm.group_count"), size)) + product(inner, size)
	switch head := m.key("kda.head_dim"); {
	case m.key("wkv.head_size") > 0:
		numbers = product(width, cmp.Or(m.key("token_shift_count"), 2)+m.key("wkv.head_size"))
	case m.key("shortconv.l_cache") > 0:
		numbers = product(width, m.key("shortconv.l_cache")-1)
	case head > 0:
		numbers = product(product(heads, head), 3*cmp.Or(past, 3)+head)
	case m.arch == "minimax-01":
		head = cmp.Or(m.key("attention.key_length"), width/max(heads, 1))
		numbers = product(product(heads, head), head)
	}
	return 4 * int64(numbers)
}

// embeddingState is the bytes of the convolution over n-gram embeddings that some of Qwen's blocks have.
func (m memoryModel) embeddingState(block int) int64 {
	if !m.has(block, "ple_") {
		return 0
	}
	past := product(max(m.key("ple.conv_kernel")-1, 0), m.key("ple.ngram_size"))
	return 4 * int64(product(past, product(m.key("hyper_connection.count"), m.key("embedding_length"))))
}

// product returns a × b, capped so that no header can cause an overflow.
func product(a, b int) int { return int(min(float64(a)*float64(b), math.MaxInt32)) }
