package checkpoint

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

func isGGUF(path string) bool {
	head, _ := hf.Peek(path) // This fails for a folder, or with an error that the next reader reports.
	return bytes.HasPrefix(head, []byte("GGUF"))
}

func refuseGGUF(path string) error {
	return hf.Unsupported(path, "a GGUF file, which the exl engine does not read")
}

// orGGUF replaces err, if the cause is that the folder has GGUF files in place of safetensors.
func orGGUF(dir string, err error) error {
	entries, _ := os.ReadDir(dir)
	with := func(extension string) int {
		return slices.IndexFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == extension })
	}
	if i := with(".gguf"); i >= 0 && with(".safetensors") < 0 {
		return refuseGGUF(filepath.Join(dir, entries[i].Name()))
	}
	return err
}

var splitTensor = regexp.MustCompile(`\.(slice\.\d+|rank\d+)\.`)

// refuseForeign refuses other quantization formats by their tensors, since config.json may not declare them.
func refuseForeign(tensors map[string]hf.Tensor, m *model.Model) error {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		module, part := name, ""
		if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
			module, part = name[:dot], name[dot+1:]
		}
		switch {
		case m.Ignores(name):
		case part == "q_weight":
			return model.RefuseQuantization(t.Path, "EXL2")
		case part == "qweight":
			return model.RefuseQuantization(t.Path, packedMethod(t, tensors[module+".scales"]))
		case splitTensor.MatchString(name):
			return hf.Unsupported(t.Path, "tensor %s is part of a matrix split into slices or ranks, which is not supported", name)
		case isEmbedding(m, module) && part != "weight":
			return hf.Unsupported(t.Path, "tensor %s is part of a quantized embedding, which is not supported", name)
		}
	}
	return nil
}

func isEmbedding(m *model.Model, module string) bool {
	return slices.ContainsFunc(m.Embeddings(), func(l model.Linear) bool { return l.Name == module })
}

// packedMethod tells GPTQ from AWQ, which use the same tensor names. Both have a column of scales for each output, but
// AWQ packs several outputs into a word, and GPTQ several inputs.
func packedMethod(packed, scales hf.Tensor) string {
	switch {
	case len(packed.Shape) != 2 || len(scales.Shape) != 2:
		return "GPTQ or AWQ"
	case packed.Shape[1] == scales.Shape[1]:
		return "GPTQ"
	}
	return "AWQ"
}
