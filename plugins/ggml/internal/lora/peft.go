package lora

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// The files of a PEFT folder.
const (
	ConfigFile  = "adapter_config.json"
	WeightsFile = "adapter_model.safetensors"
)

// base is what a conversion must know of the model.
type base struct {
	arch           string
	heads, kvHeads int
}

// interleaves lists the architectures whose matrices keep their meaning in GGUF, and says whether
// their rows of Q and K are reordered there.
var interleaves = map[string]bool{"llama": true, "qwen2": false, "qwen3": false, "gemma": false, "gemma2": false, "gemma3": false}

var (
	factorName = regexp.MustCompile(`^base_model\.model\.model\.layers\.(\d+)\.(\w+\.\w+)\.lora_([AB])\.weight$`)
	matrices   = map[string]string{
		"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.o_proj": "attn_output",
		"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
	}
	// These ways of starting an adapter change the base model's weights too.
	changesBase = regexp.MustCompile(`^"(pissa|olora|corda|loftq)`)
)

type config struct {
	Type         string          `json:"peft_type"`
	Alpha        float64         `json:"lora_alpha"`
	Stabilized   bool            `json:"use_rslora"`
	AlphaPattern map[string]any  `json:"alpha_pattern"`
	Invocation   []int           `json:"alora_invocation_tokens"`
	Replication  []any           `json:"layer_replication"`
	Init         json.RawMessage `json:"init_lora_weights"`
}

func readConfig(dir string) (config, error) {
	c := config{Alpha: 8} // PEFT's default.
	if err := hf.ReadJSON(filepath.Join(dir, ConfigFile), &c); err != nil {
		return c, err
	}
	for key, unsupported := range map[string]bool{
		"peft_type": c.Type != "LORA", "alpha_pattern": len(c.AlphaPattern) > 0, "alora_invocation_tokens": len(c.Invocation) > 0,
		"layer_replication": len(c.Replication) > 0, "init_lora_weights": changesBase.Match(c.Init),
	} {
		if unsupported {
			return c, fmt.Errorf("%s: its %s is not that of a plain LoRA adapter", ConfigFile, key)
		}
	}
	return c, nil
}

// convert writes a PEFT folder as GGUF. A tensor that it left out would silently give another model.
func convert(out io.Writer, dir string, model base) error {
	c, err := readConfig(dir)
	if err != nil {
		return err
	}
	if _, known := interleaves[model.arch]; !known {
		return fmt.Errorf("a PEFT folder cannot be read for a %s model: convert it with llama.cpp's convert_lora_to_gguf.py", model.arch)
	}
	weights, err := hf.OpenShard(filepath.Join(dir, WeightsFile))
	if err != nil {
		return err
	}
	defer weights.Close()
	var tensors []gguf.Tensor
	for _, name := range slices.Sorted(maps.Keys(weights.Tensors)) {
		tensor, err := c.factor(name, weights.Tensors[name], model)
		if err != nil {
			return err
		}
		tensors = append(tensors, tensor)
	}
	if len(tensors) == 0 {
		return fmt.Errorf("%s holds no tensors", WeightsFile)
	}
	return gguf.Write(out, gguf.Metadata{"general.type": "adapter", "general.architecture": model.arch, "adapter.type": "lora"}, tensors)
}

// factor is one of the two matrices whose product, BA, is added to the model's. B takes PEFT's scaling.
func (c config) factor(name string, source hf.Tensor, model base) (gguf.Tensor, error) {
	m := factorName.FindStringSubmatch(name)
	if m == nil || matrices[m[2]] == "" || len(source.Shape) != 2 || slices.Contains(source.Shape, 0) {
		return gguf.Tensor{}, fmt.Errorf("tensor %s is not a LoRA factor of an attention or feed-forward matrix", name)
	}
	matrix, rows, columns := matrices[m[2]], source.Shape[0], source.Shape[1]
	scale, head := 1.0, 0
	if m[3] == "B" {
		if scale = c.Alpha / float64(columns); c.Stabilized {
			scale = c.Alpha / math.Sqrt(float64(columns))
		}
		if heads := map[string]int{"attn_q": model.heads, "attn_k": model.kvHeads}[matrix]; heads > 0 && interleaves[model.arch] {
			if head = rows / heads; rows%(2*heads) != 0 {
				return gguf.Tensor{}, fmt.Errorf("tensor %s has %d rows, which do not fit this model's %d heads", name, rows, heads)
			}
		}
	}
	return gguf.Tensor{
		Name: fmt.Sprintf("blk.%s.%s.weight.lora_%s", m[1], matrix, strings.ToLower(m[3])), Type: gguf.TensorTypeF32, Shape: source.Shape,
		Data: func(w io.Writer) error {
			values, err := readScaled(source, scale)
			if err != nil {
				return fmt.Errorf("tensor %s: %w", name, err)
			}
			return binary.Write(w, binary.LittleEndian, interleaved(values, columns, head))
		},
	}, nil
}

func readScaled(t hf.Tensor, scale float64) ([]float32, error) {
	data, err := io.ReadAll(t.Data)
	if err != nil {
		return nil, err
	}
	from, known := hf.Floats[t.DType]
	if !known {
		return nil, fmt.Errorf("it is %s, and only BF16, F16 and F32 are read", t.DType)
	}
	values := from.DecodeAll(data)
	for i := range values {
		if values[i] *= float32(scale); !(math.Abs(float64(values[i])) <= math.MaxFloat32) {
			return nil, fmt.Errorf("it holds %v", values[i])
		}
	}
	return values, nil
}

// interleaved reorders the rows of each head, if its size is not 0: transformers rotates row i with
// row i + head/2, and libllama rotates neighbours.
func interleaved(values []float32, columns, head int) []float32 {
	if head == 0 {
		return values
	}
	out := make([]float32, 0, len(values))
	for row := range len(values) / columns {
		i := row % head
		out = append(out, values[(row-i+i/2+i%2*head/2)*columns:][:columns]...)
	}
	return out
}
