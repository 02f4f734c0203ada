package checkpoint

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// HeadKind is a kind of draft head: a small network that drafts tokens from a model's hidden states.
type HeadKind string

// The kinds of heads.
const (
	// MTP is extra blocks after the model's own, which read its final hidden states.
	MTP HeadKind = "MTP"
	// Assistant is Gemma 4's MTP head, which also reads the model's KV cache and has none of its own.
	Assistant HeadKind = "Gemma 4 assistant"
	// EAGLE3 reads the inputs of three layers.
	EAGLE3 HeadKind = "EAGLE-3"
	// DFlash reads the inputs of some layers, and drafts a block of tokens at once.
	DFlash HeadKind = "DFlash"
)

// IsMTP reports whether the config's draft.mtp covers this kind.
func (k HeadKind) IsMTP() bool { return k == MTP || k == Assistant }

const (
	// DraftHeadBatch is the batch size of every kind of head but [MTP]. It is small because the graphs of EAGLE-3 and
	// DFlash reserve logits for every row.
	DraftHeadBatch = 128
	// maxBlock bounds a DFlash block, at several times the usual.
	maxBlock = 64
)

// Head is the head that a file holds. Its Kind is empty if there is none.
type Head struct {
	Kind HeadKind
	// Standalone says that the file holds only the head, and no model.
	Standalone bool
	// Sizes has empty layers in place of the model's. Its Input and Output are set only for a standalone head.
	Sizes offload.Model
	// Chain is the number of networks. Each drafts the token after the previous one's.
	Chain int
	// TargetLayers lists the model's layers whose inputs the head reads. The index after the last layer means the final
	// hidden states.
	TargetLayers []int
	// Block is how many tokens DFlash computes at once: a known one, and then masks.
	Block  int
	Mask   int32
	Causal bool

	// defect is why the head cannot serve any model, or nil.
	defect error
	// targetWidth is the hidden size of the model that the head was made for. states is how many hidden states it reads
	// for each token.
	targetWidth, states int
}

// trunk holds the properties of a model, without its head, that decide whether a head fits it.
type trunk struct {
	layers int
	// lastWidth is the width of the final hidden states, if the file states it, or 0.
	lastWidth int
	mrope     bool
	// lastCaches describes the KV caches of the last two layers, one sliding and one full. For an assistant, it is the
	// caches that it expects.
	lastCaches [2]cacheShape
}

type cacheShape struct {
	heads, size int
	windowed    bool
}

func (f *outline) trunk(arch string, blocks int) trunk {
	m := f.memoryModel(arch, blocks)
	t := trunk{layers: max(blocks-m.key("nextn_predict_layers"), 0), lastWidth: m.key("embedding_length_out")}
	if sections := f.list(arch + ".rope.dimension_sections"); len(sections) > 1 {
		t.mrope = sections[0] > 0 && sections[1] > 0
	}
	if arch == "gemma4" && t.layers >= len(t.lastCaches) {
		t.lastCaches = [2]cacheShape(m.cacheShapes()[t.layers-len(t.lastCaches):])
	}
	return t
}

func (m memoryModel) cacheShapes() (shapes []cacheShape) {
	heads, kvHeads := m.each("attention.head_count", 0), m.each("attention.head_count_kv", 0)
	for i, windowed := range m.each("attention.sliding_window_pattern", 0) {
		shape := cacheShape{cmp.Or(kvHeads[i], heads[i]), m.key("attention.key_length"), windowed > 0}
		if shape.windowed {
			shape.size = m.key("attention.key_length_swa")
		}
		shapes = append(shapes, shape)
	}
	return shapes
}

// readHead fills in h.Head. The rest of h must be complete. For a planned conversion, path is empty, and only an MTP
// head is possible.
func (f *outline) readHead(path string, h *Header) {
	m := f.memoryModel(h.Arch, len(h.Sizes.Layers))
	h.trunk = f.trunk(h.Arch, len(m.parts))
	head, first := Head{Standalone: true, Chain: 1, TargetLayers: f.list(h.Arch + ".target_layers"), targetWidth: h.Sizes.Width}, 0
	switch h.Arch {
	case "gemma4-assistant":
		head.Kind, head.TargetLayers, head.targetWidth = Assistant, nil, h.trunk.lastWidth
		head.defect = m.readAssistant(&h.trunk)
	case "eagle3":
		head.Kind, head.targetWidth = EAGLE3, m.key("target_hidden_size")
		head.defect = checkSharedTensors(path, h, head.targetWidth)
		if len(m.parts) != 1 || len(head.TargetLayers) != 3 {
			head.defect = fmt.Errorf("it has %d blocks and reads %d layers, in place of 1 and 3", len(m.parts), len(head.TargetLayers))
		}
	case "dflash":
		head.Kind = DFlash
		head.defect = cmp.Or(f.readDFlash(&head, h.VocabSize), checkSharedTensors(path, h, head.targetWidth))
	default:
		// Some files count heads that were left out of them.
		if first = h.trunk.layers; first == len(m.parts) || !m.has(first, "nextn.eh_proj") {
			return
		}
		head.Kind, head.Standalone, head.Chain, head.TargetLayers = MTP, len(m.parts[0]) == 0 || first == 0, len(m.parts)-first, nil
		head.defect = m.checkMTP(first)
	}
	head.Sizes, head.states = m.headSizes(h.Sizes, head, first), max(len(head.TargetLayers), 1)
	if slices.Contains(hyperConnected, h.Arch) {
		head.states = m.key("hyper_connection.count")
	}
	h.Head = head
}

// mtpNeeds lists, by architecture, the tensors that an MTP block must have. libllama would load a block without them,
// and then abort.
var mtpNeeds = map[string]string{
	"cohere2moe": "ffn_gate_inp", "deepseek32": "ffn_gate_inp", "glm-dsa": "ffn_gate_inp", "glm4moe": "ffn_gate_inp",
	"deepseek2": "ffn_gate_inp ffn_up_shexp attn_q_a attn_k_b", "xing4_0": "ffn_gate_inp attn_q_a attn_k_b", "mimo2": "attn_qkv ffn_gate",
}

func (m memoryModel) checkMTP(first int) error {
	for block := first; block < len(m.parts); block++ {
		has := func(name string) bool { return m.has(block, name+".weight") }
		for name := range strings.FieldsSeq(mtpNeeds[m.arch]) {
			if !has(name) {
				return fmt.Errorf("its block %d has no %s", block, name)
			}
		}
		whole := m.has(block, "ffn_down") && has("ffn_gate_inp") == has("ffn_down_exps")
		for _, kind := range []string{"", "_exps", "_shexp"} {
			whole = whole && (has("ffn_up"+kind) || has("ffn_gate_up"+kind)) == has("ffn_down"+kind)
		}
		if !whole {
			return fmt.Errorf("its block %d lacks a feed-forward tensor", block)
		}
		if m.arch == "step35" && m.tensorBytes["output.weight"] == 0 && !has("nextn.shared_head_head") {
			return errors.New("it has no output.weight")
		}
	}
	if scale, _ := m.meta[m.arch+".attention.temperature_scale"].(float32); scale != 0 && m.arch == "deepseek2" {
		return errors.New("llama.cpp computes no MTP head whose attention has a temperature")
	}
	return nil
}

func (m memoryModel) headSizes(whole offload.Model, head Head, first int) offload.Model {
	sizes := offload.Model{
		Layers: make([]offload.Layer, len(m.parts)), Width: whole.Width, FeedForward: whole.FeedForward, Heads: whole.Heads, Vocab: whole.Vocab,
	}
	for name, bytes := range m.tensorBytes {
		if block, _ := blockOf(name); block >= first && block < len(m.parts) {
			addTensor(&sizes, name, bytes)
		}
	}
	if head.Standalone {
		sizes.Input, sizes.Output = whole.Input, whole.Output
	}
	heads, kvHeads, windows := m.each("attention.head_count", 0), m.each("attention.head_count_kv", 0), m.windows()
	for i := first; i < len(m.parts); i++ {
		if heads[i] == 0 || head.Kind == Assistant {
			sizes.Layers[i].Caches = []offload.Cache{{}} // An empty cache takes no memory, but still has a mask.
			continue
		}
		cache := m.attention(heads[i], cmp.Or(kvHeads[i], heads[i]), windows[i])
		if strings.HasPrefix(m.arch, "deepseek4") {
			cache.V, cache.Window = 0, m.key("attention.sliding_window")
		}
		caches := []offload.Cache{cache}
		if m.arch == "glm5-next" || m.arch == "qwen4exp" {
			caches, sizes.Sparse = append(caches, m.indexer(cache)), whole.Sparse
		}
		// Each network of a chain has a context, and libllama gives each context the caches of all.
		sizes.Layers[i].Caches, sizes.WidestV = slices.Repeat(caches, min(head.Chain, maxChain)), max(sizes.WidestV, cache.V)
	}
	return sizes
}

func (m memoryModel) readAssistant(t *trunk) error {
	heads := m.each("attention.head_count", 0)
	for i, shape := range m.cacheShapes() {
		read := &t.lastCaches[1]
		if shape.windowed {
			read = &t.lastCaches[0]
		}
		if *read != (cacheShape{}) && *read != shape || shape.heads == 0 || heads[i]%shape.heads != 0 {
			return fmt.Errorf("the heads of its block %d fit no cache", i)
		}
		*read = shape
	}
	if t.layers != 0 || slices.Contains(t.lastCaches[:], cacheShape{}) {
		return errors.New("its blocks must all count in nextn_predict_layers, and read both a window and a full cache")
	}
	return nil
}

func (f *outline) readDFlash(head *Head, vocab int) error {
	const usualBlock = 16
	mask := f.integer("tokenizer.ggml.mask_token_id").Or(-1)
	head.Block, head.Mask = f.integer("dflash.block_size").Or(usualBlock), int32(mask)
	head.Causal, _ = f.meta["dflash.attention.causal"].(bool)
	switch {
	case f.tensorBytes["markov_w1.weight"] > 0 || f.count("dflash.hyper_connection.count")+f.count("dflash.attention.kv_lora_rank") > 0:
		return errors.New("it is a DSpark file, and Tacho drives only plain DFlash")
	case f.tensorBytes["selector_hidden.weight"] > 0:
		return errors.New("it is a DFlash2 file, and Tacho drives only plain DFlash")
	case f.count("lilicorr.hidden_size")+f.count("dflash.lilicorr.hidden_size") > 0:
		return errors.New("it is a LiliCorr file, and Tacho drives only plain DFlash")
	case head.Block < 2 || head.Block > maxBlock:
		return fmt.Errorf("its block_size is %d, and must be from 2 to %d", head.Block, maxBlock)
	case mask < 0 || mask >= vocab:
		return errors.New("its vocabulary has no mask token")
	case len(head.TargetLayers) == 0 || f.count("dflash.block_count") == 0:
		return errors.New("it has no blocks, or names no target_layers")
	}
	return nil
}

// checkSharedTensors checks what libllama does not: that the matrices a head borrows from the model fit it, and that
// its reduced vocabulary is valid.
func checkSharedTensors(path string, h *Header, modelWidth int) error {
	_, embeds := h.Tensors["token_embd.weight"]
	_, outputs := h.Tensors["output.weight"]
	_, short := h.Tensors["d2t"]
	if short && !outputs || h.Sizes.Width != modelWidth && (!embeds || !outputs) {
		return errors.New("it lacks token_embd.weight or output.weight, and the model's would not fit it")
	}
	for _, part := range Parts(path) {
		if err := checkTokens(part, h.VocabSize); err != nil {
			return err
		}
	}
	return nil
}

func checkTokens(path string, vocab int) error {
	f, err := gguf.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if shape := f.TensorInfo("token_embd.weight").Shape; len(shape) > 0 && (len(shape) != 2 || shape[1] < uint64(vocab)) {
		return fmt.Errorf("its token_embd.weight has fewer rows than its %d tokens", vocab)
	}
	if f.TensorInfo("d2t").Name == "" {
		return nil
	}
	info, data, err := f.TensorReader("d2t")
	if err != nil {
		return err
	}
	const int64Type = 27
	if info.Type != int64Type || len(info.Shape) != 1 || info.Shape[0] > uint64(vocab) {
		return errors.New("its d2t is not a list of 64-bit tokens")
	}
	ids := make([]uint64, info.Shape[0])
	if err := binary.Read(data, binary.LittleEndian, ids); err != nil || slices.ContainsFunc(ids, func(id uint64) bool { return id >= uint64(vocab) }) {
		return cmp.Or(err, errors.New("its d2t names tokens outside its vocabulary"))
	}
	return nil
}

// Window returns the sliding window of the head's last block, or 0.
func (h Head) Window() int { return h.Sizes.Layers[len(h.Sizes.Layers)-1].Caches[0].Window }

// Buffers describes the head's buffers, for a model whose steps have at most step tokens.
func (h Head) Buffers(step int) offload.HeadBuffers {
	b := offload.HeadBuffers{Model: h.Sizes, Contexts: h.Chain, Reads: product(h.targetWidth, h.states), Step: step}
	if !h.Kind.IsMTP() {
		b.Batch = DraftHeadBatch
	}
	return b
}

// WithOwnHead returns the header of a model that is loaded with the head inside it.
func (h Header) WithOwnHead() Header {
	h.Sizes.Layers = slices.Concat(h.Sizes.Layers[:h.trunk.layers], h.Head.Sizes.Layers[h.trunk.layers:])
	return h
}
