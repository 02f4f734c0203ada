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

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// The files of a PEFT folder.
const (
	ConfigFile  = "adapter_config.json"
	WeightsFile = "adapter_model.safetensors"
)

var (
	// The language model of a multimodal one has either of the longer prefixes.
	factorName = regexp.MustCompile(`^base_model\.model\.(?:model|model\.language_model|language_model\.model)\.layers\.(\d+)\.([\w.]+)\.lora_([AB])\.weight$`)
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

// convertPEFT writes a PEFT folder as GGUF. It refuses any tensor that it cannot convert, since omitting one would
// silently change the model.
func convertPEFT(out io.Writer, dir string, model base) error {
	c, err := readConfig(dir)
	if err != nil {
		return err
	}
	if !model.known() {
		return fmt.Errorf("a PEFT folder cannot be read for a %s model: convert it with llama.cpp's convert_lora_to_gguf.py", model.arch)
	}
	weights, err := hf.OpenShard(filepath.Join(dir, WeightsFile))
	if err != nil {
		return err
	}
	defer weights.Close()
	var tensors []gguf.Tensor
	for _, name := range slices.Sorted(maps.Keys(weights.Tensors)) {
		factors, err := c.factors(name, weights.Tensors[name], model)
		if err != nil {
			return err
		}
		tensors = append(tensors, factors...)
	}
	if len(tensors) == 0 {
		return fmt.Errorf("%s holds no tensors", WeightsFile)
	}
	return gguf.Write(out, gguf.Metadata{"general.type": "adapter", "general.architecture": model.arch, "adapter.type": "lora"}, tensors)
}

// factors converts one LoRA factor, A or B, into a tensor for each GGUF matrix that its module maps to. PEFT's scaling
// is folded into B.
func (c config) factors(name string, source hf.Tensor, model base) (tensors []gguf.Tensor, err error) {
	m := factorName.FindStringSubmatch(name)
	if m == nil || model.matrices(m[2]) == nil || len(source.Shape) != 2 || slices.Contains(source.Shape, 0) {
		return nil, fmt.Errorf("tensor %s is not a LoRA factor of a matrix in the language model's layers, outside the routed experts", name)
	}
	matrices, rows, columns := model.matrices(m[2]), source.Shape[0], source.Shape[1]
	var rowOrder, columnOrder convert.Order
	scale, isB := 1.0, m[3] == "B"
	if isB {
		if scale = c.Alpha / float64(columns); c.Stabilized {
			scale = c.Alpha / math.Sqrt(float64(columns))
		}
		if rows%len(matrices) != 0 {
			return nil, fmt.Errorf("tensor %s has %d rows, which are not a gate and an up of one size", name, rows)
		}
		rows /= len(matrices)
		rowOrder, err = model.outputs(matrices[0], rows)
	} else {
		columnOrder, err = model.inputs(matrices[0], columns)
	}
	if err != nil {
		return nil, fmt.Errorf("tensor %s has %w", name, err)
	}
	for part, matrix := range matrices {
		data := func(w io.Writer) error {
			values, err := readScaled(source, scale)
			if err != nil {
				return fmt.Errorf("tensor %s: %w", name, err)
			}
			if isB {
				values = values[part*rows*columns:]
			}
			ordered := make([]float32, rows*columns)
			for i := range ordered {
				ordered[i] = values[rowOrder.Of(i/columns)*columns+columnOrder.Of(i%columns)]
			}
			return binary.Write(w, binary.LittleEndian, ordered)
		}
		tensors = append(tensors, gguf.Tensor{
			Name: fmt.Sprintf("blk.%s.%s.weight.lora_%s", m[1], matrix, strings.ToLower(m[3])),
			Type: gguf.TensorTypeF32, Shape: []int{rows, columns}, Data: data,
		})
	}
	return tensors, nil
}

func readScaled(t hf.Tensor, scale float64) ([]float32, error) {
	data, err := io.ReadAll(io.NewSectionReader(t.Data, 0, t.Data.Size()))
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
