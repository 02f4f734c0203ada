package checkpoint

import (
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/sdk"
)

// Weights describes the GGUF file, or the one that a conversion will make.
func (h Header) Weights() sdk.Weights {
	return sdk.Weights{
		Format: "gguf", Architecture: strings.ToValidUTF8(h.Arch, ""), Type: h.Type, Parameters: h.Parameters, Bytes: h.WeightBytes, Hidden: h.Sizes.Width,
	}
}

func (f *ggufFile) fileType() string {
	if n, stated := f.integer("general.file_type").Get(); stated && gguf.FileType(n).String() != "unknown" {
		return gguf.FileType(n).String()
	}
	return ""
}

func (c conversion) parameters() (n int64) {
	for _, tensor := range c.plan.Tensors() {
		n += tensor.Info().NumValues()
	}
	return n
}
